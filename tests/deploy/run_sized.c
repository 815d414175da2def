/* Runs the model m.h on each call in standard input, and writes its results to standard output.
 *
 * model.inc says how to call it. A call is the lengths and then the elements of each input. Its answer is the
 * status of `shapes` and, while all is well, the output's lengths, the status of `run`, and the elements. */
#include <stdio.h>

#include "guarded.h"
#include "m.h"
#include "model.inc"

enum { INPUTS = sizeof ranks / sizeof *ranks - 1 }; /* the last is the output */

static size_t bytes(int array, const int64_t *shape) {
    size_t size = itemsizes[array];
    for (int axis = 0; axis < ranks[array]; axis++) size *= shape[axis];
    return size;
}

static int is_ok(rir_status status) {
    putchar(status);
    return status == RIR_OK;
}

int main(void) {
    rir_m_context *context;
    assert(rir_m_create(&context, 3) == RIR_OK);
    while (getchar() != EOF) {
        int64_t shapes[INPUTS + 1][8];
        void *arrays[INPUTS + 1], *first[INPUTS + 1];
        for (int n = 0; n < INPUTS; n++) {
            assert(fread(shapes[n], 8, ranks[n], stdin) == (size_t)ranks[n]);
            size_t size = bytes(n, shapes[n]);
            assert(fread(first[n] = arrays[n] = guarded(size, 0), 1, size, stdin) == size);
        }
        if (!is_ok(SHAPES)) continue;
        fwrite(shapes[INPUTS], 8, ranks[INPUTS], stdout);
        size_t size = bytes(INPUTS, shapes[INPUTS]);
        first[INPUTS] = arrays[INPUTS] = guarded(size, 0);
        if (!is_ok(RUN(NULL))) continue;
        for (int n = 0; n <= INPUTS; n++) arrays[n] = guarded(bytes(n, shapes[n]), 1);
        for (int n = 0; n < INPUTS; n++) memcpy(arrays[n], first[n], bytes(n, shapes[n]));
        for (int repeat = 0; repeat < 2; repeat++) { /* the second has the plan of the first */
            memset(arrays[INPUTS], 0xEF, size);
            assert(RUN(context) == RIR_OK && memcmp(arrays[INPUTS], first[INPUTS], size) == 0);
        }
        fwrite(first[INPUTS], 1, size, stdout);
    }
    rir_m_destroy(context);
    return 0;
}
