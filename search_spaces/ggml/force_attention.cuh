
    // A kernel that cannot run the problem gives NONE, so that another is never timed in its name.
    static const char * const forced = getenv("GGML_CUDA_FATTN_KERNEL");
    if (forced != nullptr && *forced != '\0') {
        if (strcmp(forced, "vec") == 0) {
            return can_use_vector_kernel ? BEST_FATTN_KERNEL_VEC : BEST_FATTN_KERNEL_NONE;
        }
        if (strcmp(forced, "mma") == 0) {
            const bool on_nvidia = turing_mma_available(cc) || volta_mma_available(cc);
            const bool on_cdna   = amd_mfma_available(cc) && Q->ne[0] <= 256;
            const bool on_rdna   = amd_wmma_available(cc) && Q->ne[0] <= 128 && gqa_opt_applies;
            const bool has_tiles = Q->ne[0] != 40 && Q->ne[0] != 72;
            return has_tiles && (on_nvidia || on_cdna || on_rdna) ? BEST_FATTN_KERNEL_MMA_F16 : BEST_FATTN_KERNEL_NONE;
        }
        if (strcmp(forced, "tile") != 0) {
            GGML_ABORT("GGML_CUDA_FATTN_KERNEL is %s, but must be vec, tile or mma", forced);
        }
        return BEST_FATTN_KERNEL_TILE;
    }
