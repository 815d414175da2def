/* Prints the status of create, and of run with and without its context; then whether the output was written. */
#include <stdio.h>

#include "grow.h"

static float image[RIR_GROW_IN_X_COUNT], result[RIR_GROW_OUT_0_COUNT] = {-1};

static const char *word(rir_status status) {
    return status == RIR_OK ? "ok" : status == RIR_BAD_PROCESSOR && status == 5 ? "lacks" : "other";
}

int main(void) {
    rir_grow_context *context = (rir_grow_context *)image;
    printf("%s ", word(rir_grow_run(NULL, image, result)));
    printf("%s ", word(rir_grow_create(&context, 2)));
    printf("%s ", word(rir_grow_run(context, image, result)));
    printf("%s %s", context ? "context" : "null", result[0] < 0 ? "untouched" : "written");
    rir_grow_destroy(context);
    return 0;
}
