/* Multiplies two matrices in host memory, on the default device. */
#include <stdio.h>
#include <stdlib.h>

#include "tilec.h"

static void check(char *message) {
    if (message) {
        fprintf(stderr, "%s\n", message);
        tilec_free(message);
        exit(1);
    }
}

int main(void) {
    float a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 0, 1, 0, 1, 0}, c[4] = {0};
    const int64_t operand[] = {2, 3}, result[] = {2, 2};
    const tilec_arg args[] = {
        {.name = "a", .value.data = a, .type = "f32", .rank = 2, .shape = operand},
        {.name = "b", .value.data = b, .type = "f32", .rank = 2, .shape = operand},
        {.name = "c", .value.data = c, .type = "f32", .rank = 2, .shape = result},
    };
    tilec_handle device, gemm;
    check(tilec_open(NULL, &device));
    check(tilec_load("gemm", NULL, &gemm));
    check(tilec_run(gemm, device, args, 3));
    printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
    check(tilec_release(gemm));
    check(tilec_release(device));
}
