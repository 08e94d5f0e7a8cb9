    if (const char * path = ggml_cuda_forced_path(op)) {
        if (!ggml_cuda_path_can_run(path, op, ((ggml_backend_cuda_device_context *) dev->context)->device)) {
            return false;
        }
    }
