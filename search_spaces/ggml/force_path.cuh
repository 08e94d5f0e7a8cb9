#include <cstdlib>
#include <cstring>

// The path that the environment forces for this product, or nullptr. Each variable is read once.
static const char * ggml_cuda_forced_path(const ggml_tensor * op) {
    static const char * const quantized = getenv("GGML_CUDA_MUL_MAT_PATH");    // mmvq, mmq or blas
    static const char * const floats    = getenv("GGML_CUDA_MUL_MAT_F_PATH");  // mmvf, mmf or blas
    static const char * const experts   = getenv("GGML_CUDA_MUL_MAT_ID_PATH"); // mmvq, mmq or blas

    const char * path = nullptr;
    if (op->op == GGML_OP_MUL_MAT) {
        path = ggml_is_quantized(op->src[0]->type) ? quantized : floats;
    } else if (op->op == GGML_OP_MUL_MAT_ID) {
        path = experts;
    }
    return path != nullptr && *path != '\0' ? path : nullptr;
}

// Asked about one column of a model with experts, the should_use functions test support and not speed.
static bool ggml_cuda_path_can_run(const char * path, const ggml_tensor * op, int device) {
    const ggml_tensor * src0 = op->src[0];

    const int     cc        = ggml_cuda_info().devices[device].cc;
    const int     warp_size = ggml_cuda_info().devices[device].warp_size;
    const bool    routed    = op->op == GGML_OP_MUL_MAT_ID;
    const int64_t n         = op->ne[routed ? 2 : 1];

    if (strcmp(path, "mmvq") == 0) {
        return ggml_is_quantized(src0->type) && n <= (routed ? get_mmvq_mmid_max_batch(src0->type, cc) : MMVQ_MAX_BATCH_SIZE);
    }
    if (strcmp(path, "mmq") == 0) {
        return ggml_cuda_should_use_mmq(src0->type, cc, /*ne11 =*/ 1, /*n_experts =*/ 1);
    }
    if (strcmp(path, "mmvf") == 0) {
        return n <= MMVF_MAX_BATCH_SIZE && ggml_cuda_should_use_mmvf(src0->type, cc, src0->ne, src0->nb, /*ne11 =*/ 1);
    }
    if (strcmp(path, "mmf") == 0) {
        return n <= 16 && ggml_cuda_should_use_mmf(src0->type, cc, warp_size, src0->ne, src0->nb, 1, /*mul_mat_id =*/ true);
    }
    if (strcmp(path, "blas") != 0) {
        GGML_ABORT("cannot force the path %s: it must be mmvq, mmq, mmvf, mmf or blas", path);
    }
    return true;
}

// Runs the forced path and returns true, or returns false to leave the product to the code that follows.
static bool ggml_cuda_mul_mat_forced(ggml_backend_cuda_context & ctx, const ggml_tensor * src0, const ggml_tensor * src1, ggml_tensor * dst) {
    const char * path = ggml_cuda_forced_path(dst);
    if (path == nullptr || !ggml_cuda_path_can_run(path, dst, ctx.device)) {
        return false;
    }
    const ggml_tensor * ids = dst->op == GGML_OP_MUL_MAT_ID ? dst->src[2] : nullptr;

    if (strcmp(path, "mmvq") == 0) {
        ggml_cuda_mul_mat_vec_q(ctx, src0, src1, ids, dst);
    } else if (strcmp(path, "mmq") == 0) {
        ggml_cuda_mul_mat_q(ctx, src0, src1, ids, dst);
    } else if (strcmp(path, "mmvf") == 0) {
        ggml_cuda_mul_mat_vec_f(ctx, src0, src1, ids, dst);
    } else if (strcmp(path, "mmf") == 0) {
        ggml_cuda_mul_mat_f(ctx, src0, src1, ids, dst);
    } else if (ids == nullptr) {
        ggml_cuda_mul_mat_cublas(ctx, src0, src1, dst);
    } else {
        // With experts, blas stands for the loop over the experts at the end of ggml_cuda_mul_mat_id.
        return false;
    }
    return true;
}
