"""Inline PTX as C++. A kernel that uses an unknown instruction, or several at once, does not compile."""

import re

_STRING = re.compile(r'"((?:[^"\\]|\\.)*)"')
_ASM = re.compile(r"\b(?:asm|__asm__)\s*(?:volatile|__volatile__)?\s*\(")
_OPERAND = re.compile(r"\{[^}]*\}|\[[^]]*\]|[^,\s]+")

# Every operand's bits are in an array of 64-bit integers. {0} is the instruction's first operand.
_FLOAT, _HALF, _HALVES = (f"twin_bits<{each}>" for each in ("float", "_Float16", "TwinHalves"))
_VALUES = {
    "cvt.f32.f16": f"(float){_HALF}({{1}})",
    "cvt.rn.f16.f32": f"(_Float16){_FLOAT}({{1}})",
    "cvt.rn.bf16.f32": "(unsigned short)(({1} + 0x7fff + ({1} >> 16 & 1)) >> 16)".replace(
        "{1}", f"twin_bits<unsigned>({_FLOAT}({{1}}))"
    ),
    "cvt.rn.f16x2.f32": f"TwinHalves{{{{(_Float16){_FLOAT}({{2}}), (_Float16){_FLOAT}({{1}})}}}}",
    "ex2.approx.ftz.f32": f"exp2f({_FLOAT}({{1}}))",
    "rcp.approx.ftz.f32": f"1 / {_FLOAT}({{1}})",
    "prmt.b32": "twin_prmt({1}, {2}, {3})",
    "dp2a.lo.u32.u32": "({1} & 0xffff) * ({2} & 255) + ({1} >> 16 & 0xffff) * ({2} >> 8 & 255) + {3}",
    "add.f16x2": f"{_HALVES}({{1}}) + {_HALVES}({{2}})",
    "sub.f16x2": f"{_HALVES}({{1}}) - {_HALVES}({{2}})",
    "mul.f16x2": f"{_HALVES}({{1}}) * {_HALVES}({{2}})",
    "fma.rn.f16x2": f"{_HALVES}({{1}}) * {_HALVES}({{2}}) + {_HALVES}({{3}})",
}
_EFFECTS = {
    "": "",
    "griddepcontrol.launch_dependents": "",
    "griddepcontrol.wait": "",
    "prefetch.tensormap": "",
    "cp.async.bulk.prefetch.tensor.2d.L2.global": "",
    "cp.async.bulk.prefetch.L2.global": "",
    "fence.mbarrier_init.release.cluster": "",
    "fence.proxy.async.shared::cta": "",
    "mbarrier.init.shared::cta.b64": "twin_mbarrier_init({0}, {1});",
    "mbarrier.arrive.expect_tx.shared::cta.b64": "twin_mbarrier_update({1}, 1, {2});",
    "cp.async.commit_group": "twin_cp_async_commit();",
    "cp.async.wait_group": "twin_cp_async_wait({0});",
    "cp.async.wait_all": "twin_cp_async_commit(); twin_cp_async_wait(0);",
}
# The statements that do not follow the pattern of one instruction, by a part of their text.
_STATEMENTS = {
    "elect.sync": "twin_r[0] = twin_lane() == 0; __syncwarp();",
    "e4m3x2 %1, high": "twin_r[0] = twin_nibbles(twin_r[2]), twin_r[1] = twin_nibbles(twin_r[2] >> 16);",
    "mbarrier.try_wait": "twin_mbarrier_wait(twin_r[0], twin_r[1]);",
}


def translated(text):
    parts, at = [], 0
    while match := _ASM.search(text, at):
        sections, end = _split(text, match.end(), ":")
        parts += [text[at : match.start()], _statement(*sections[:3])]
        at = end
    return "".join([*parts, text[at:]])


def _split(text, start, separator):
    """The pieces up to the unmatched closing bracket, and the place after that."""
    pieces, depth = [], 0
    for token in re.compile(rf"{_STRING.pattern}|[()]|{separator}").finditer(text, start):
        depth += (token[0] == "(") - (token[0] == ")")
        if depth < 0 or (depth == 0 and token[0] == separator):
            pieces.append(text[start : token.start()])
            start = token.end()
        if depth < 0:
            return pieces, start
    raise ValueError("an asm statement is not closed")


def _statement(template, outputs="", inputs=""):
    written, read = (
        [_STRING.sub("", each, 1) for each in _split(f"{section})", 0, ",")[0] if each.strip()]
        for section in (outputs, inputs)
    )
    instruction = "".join(_STRING.findall(template)).replace("\\n", " ").replace("\\t", " ").strip(" ;")
    opcode, _, rest = instruction.partition(" ")
    operands = [
        [re.sub(r"%(\d+)", r"twin_r[\1]", each.strip()) for each in group.strip("{}[]").split(",")]
        for group in _OPERAND.findall(rest)
    ]
    bits = "".join(f"twin_bits<unsigned long long>({each}), " for each in written + read)
    back = "".join(f"twin_assign({each}, twin_r[{i}]);" for i, each in enumerate(written))
    known = [code for part, code in _STATEMENTS.items() if part in instruction]
    body = known[0] if known else "twin_not_modelled();" if ";" in rest else _instruction(opcode, operands)
    return f"do {{ unsigned long long twin_r[] = {{{bits}0}}; {body} {back} }} while (0)"


def _instruction(opcode, operands):
    single = [each[0] for each in operands]
    if opcode in _EFFECTS:
        return _EFFECTS[opcode].format(*single)
    if opcode in _VALUES:
        return f"{single[0]} = twin_bits<unsigned long long>({_VALUES[opcode].format(*single)});"
    if re.fullmatch(r"cp\.async\.bulk\.tensor\.2d\.shared::cluster.*::bytes", opcode):
        place = ", ".join(each.strip("{}") for each in operands[1])
        return f"twin_tensor_load({single[0]}, {single[2]}, {place});"
    if opcode.startswith(("barrier.cluster", "mapa", "st.async")):
        # Blocks run one after another, so a kernel may have code for clusters but must not reach it.
        return "twin_need(false);"
    if re.fullmatch(r"cp\.async\.c[ag]\.shared\.global(\.L2::\d+B)?", opcode):
        return f"twin_cp_async({single[0]}, (const void *)({single[1]}), {single[2]}, {single[-1]});"
    if opcode.startswith("mma.sync.aligned."):
        a, b, c = map(_words, operands[1:])
        name = opcode.removeprefix("mma.sync.aligned.")
        code = f'auto twin_d = twin_product("{name}", {a}, {b}, {c});'
    elif match := re.fullmatch(r"ldmatrix\.sync\.aligned\.m8n8\.x([124])(\.trans)?\.shared\.b16", opcode):
        code = f"TwinWords<{match[1]}> twin_d;"
        code += f"twin_load_matrices(twin_d.word, {match[1]}, {int(bool(match[2]))}, {single[1]});"
    else:
        return "twin_not_modelled();"
    return code + "".join(f"{each} = twin_d.word[{i}];" for i, each in enumerate(operands[0]))


def _words(registers):
    return f"TwinWords<{len(registers)}>{{{', '.join(f'(unsigned){each}' for each in registers)}}}"
