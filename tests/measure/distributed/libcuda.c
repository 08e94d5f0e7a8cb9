/* The part of NVIDIA's driver that lists cards: two, of which CUDA_VISIBLE_DEVICES may pick one. */
#include <stdio.h>
#include <stdlib.h>

static int started;

int cuInit(unsigned flags) { return started = 1, flags ? 1 : 0; }

int cuDeviceGetCount(int *count) {
    *count = getenv("CUDA_VISIBLE_DEVICES") ? 1 : 2;
    return started ? 0 : 3;
}

int cuDeviceGet(int *card, int index) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    *card = visible ? atoi(visible) : index;
    return started ? 0 : 3;
}

int cuDeviceGetPCIBusId(char *text, int length, int card) {
    snprintf(text, length, "0000:%02X:00.0", 0x1A + card);
    return started ? 0 : 3;
}
