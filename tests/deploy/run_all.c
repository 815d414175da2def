/* Runs each model of calls.inc on arrays from standard input, and writes its results to standard output. */
#include <stdio.h>

#include "guarded.h"
#include "headers.inc"

#define ITEMS(...) __VA_ARGS__

/* Once alone and once with three threads, which must give the same bytes. */
#define RUN(model, inputs, bytes, arguments)                                                    \
    {                                                                                           \
        const size_t sizes[] = {ITEMS bytes};                                                   \
        enum { count = sizeof sizes / sizeof *sizes };                                          \
        void *arrays[count], *first[count];                                                     \
        model##_context *context;                                                               \
        fputs(#model "\n", stderr);                                                             \
        for (int n = 0; n < count; n++) first[n] = arrays[n] = guarded(sizes[n], 0);            \
        for (int n = 0; n < inputs; n++) assert(fread(arrays[n], 1, sizes[n], stdin) == sizes[n]); \
        assert(model##_run(NULL, ITEMS arguments) == RIR_OK);                                   \
        for (int n = 0; n < count; n++) arrays[n] = guarded(sizes[n], 1);                       \
        for (int n = 0; n < inputs; n++) memcpy(arrays[n], first[n], sizes[n]);                 \
        assert(model##_create(&context, 3) == RIR_OK);                                          \
        assert(model##_run(context, ITEMS arguments) == RIR_OK);                                \
        model##_destroy(context);                                                               \
        for (int n = 0; n < count; n++) assert(memcmp(arrays[n], first[n], sizes[n]) == 0);     \
        for (int n = inputs; n < count; n++) fwrite(arrays[n], 1, sizes[n], stdout);            \
    }

int main(void) {
#include "calls.inc"
    return 0;
}
