// A matrix instruction, from the registers of a whole wave.
enum Type { I8, F16, I32, F32 };
constexpr int TYPE_BYTES[] = {1, 2, 4, 4};

// For each lane and each of its `count` values, the value's place in the row-major array, or -1.
struct Places { int count; const int *at; };
struct LaneMap {
    const char *name;
    int wave_size, blocks, m, n, k;
    Type operand_type, sum_type;
    Places a, b, sums;
};

// Doubles hold every value and every integer sum exactly.
inline double value_at(const void *values, int i, Type type, bool is_signed) {
    if (type == I8) return is_signed ? ((const int8_t *)values)[i] : ((const uint8_t *)values)[i];
    if (type == F16) return (float)((const _Float16 *)values)[i];
    return type == F32 ? (double)((const float *)values)[i] : ((const int *)values)[i];
}

// False if lanes that replicate a value disagree.
inline bool collect(double *to, const LaneMap &map, const TwinProduct *const *lanes, bool is_a) {
    const Places &places = is_a ? map.a : map.b;
    bool seen[1024] = {};
    for (int l = 0; l < map.wave_size; l++) {
        for (int i = 0; i < places.count; i++) {
            const TwinProduct &lane = *lanes[l];
            const double value =
                value_at(is_a ? lane.a : lane.b, i, map.operand_type, is_a ? lane.a_signed : lane.b_signed);
            const int at = places.at[l * places.count + i];
            if (seen[at] && memcmp(to + at, &value, sizeof value)) return false;
            to[at] = value, seen[at] = true;
        }
    }
    return true;
}

// `map` is the first of a list that ends with one without a name.
inline const char *multiply(const LaneMap *map, const TwinProduct *const *lanes, int wave_size) {
    const TwinProduct &first = **lanes;
    while (map->name && strcmp(map->name, first.name)) map++;
    if (!map->name) return "a matrix instruction that the twin does not model";
    if (map->wave_size != wave_size) return "a matrix instruction for another wave size";
    const int bytes = TYPE_BYTES[map->operand_type];
    if (first.a_bytes != map->a.count * bytes || first.b_bytes != map->b.count * bytes ||
        first.sum_bytes != map->sums.count * TYPE_BYTES[map->sum_type])
        return "a matrix instruction's registers have the wrong size";
    double a[1024], b[1024];
    if (!collect(a, *map, lanes, true) || !collect(b, *map, lanes, false))
        return "lanes that replicate an operand disagree";
    for (int l = 0; l < wave_size; l++) {
        void *sums = lanes[l]->sums;
        for (int i = 0; i < map->sums.count; i++) {
            // The unused half of a register is not defined afterwards.
            double sum = __builtin_nan("");
            if (const int at = map->sums.at[l * map->sums.count + i]; at >= 0) {
                const int row = at / map->n, column = row / map->m * map->n + at % map->n;
                sum = value_at(sums, i, map->sum_type, true);
                for (int k = 0; k < map->k; k++) sum += a[row * map->k + k] * b[column * map->k + k];
            }
            if (map->sum_type == I32) ((int *)sums)[i] = (int64_t)sum;
            else if (map->sum_type == F32) ((float *)sums)[i] = sum;
            else ((_Float16 *)sums)[i] = (float)sum;
        }
    }
    return nullptr;
}
