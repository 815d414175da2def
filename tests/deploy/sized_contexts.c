/* What the header of a model for any size promises about contexts, statuses and memory. */
#include <assert.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checked.h"
#include "twice.h"

/* The linker sends the models' calls through these, so that they can be counted and made to fail. */
static long allocations, live, failing = -1;
static void *counted(void *block, int is_new) {
    if (block && is_new) __atomic_add_fetch(&live, 1, __ATOMIC_RELAXED);
    return block;
}
static int fails(void) { return __atomic_fetch_add(&allocations, 1, __ATOMIC_RELAXED) == failing; }
void *__real_malloc(size_t), *__real_aligned_alloc(size_t, size_t), *__real_realloc(void *, size_t);
void __real_free(void *);
void *__wrap_malloc(size_t size) { return fails() ? NULL : counted(__real_malloc(size), 1); }
void *__wrap_aligned_alloc(size_t unit, size_t size) {
    return fails() ? NULL : counted(__real_aligned_alloc(unit, size), 1);
}
void *__wrap_realloc(void *old, size_t size) {
    int is_new = !old;
    return fails() ? NULL : counted(__real_realloc(old, size), is_new);
}
void __wrap_free(void *block) {
    if (block) __atomic_sub_fetch(&live, 1, __ATOMIC_RELAXED);
    __real_free(block);
}

enum { CALLERS = 4, MOST = 240 * 320 };
static const int64_t shapes[CALLERS][2] = {{240, 320}, {1, 1}, {37, 500}, {300, 9}};
static float image[MOST], expected[CALLERS][4 * MOST], results[CALLERS][4 * MOST];
static rir_twice_context *context;

static rir_status checked_call(rir_twice_context *with, size_t caller, size_t n) {
    size_t size = 4 * shapes[n][0] * shapes[n][1] * sizeof(float);
    memset(results[caller], 0, size);
    rir_status status = rir_twice_run(with, image, shapes[n], results[caller]);
    assert(status != RIR_OK || memcmp(results[caller], expected[n], size) == 0);
    return status;
}

static void *call_at_every_size(void *caller) {
    for (size_t round = 0; round < 12; round++)
        assert(checked_call(context, (size_t)caller, ((size_t)caller + round) % CALLERS) == RIR_OK);
    return NULL;
}

static void test_one_context_serves_many_callers_and_a_forked_child(void) {
    pthread_t callers[CALLERS];
    int status;
    assert(rir_twice_create(&context, 3) == RIR_OK && checked_call(context, 0, 0) == RIR_OK);
    long before = allocations;
    assert(checked_call(context, 0, 0) == RIR_OK && allocations == before);
    assert(checked_call(context, 0, 1) == RIR_OK && allocations > before);
    for (size_t n = 0; n < CALLERS; n++) assert(!pthread_create(callers + n, NULL, call_at_every_size, (void *)n));
    for (size_t n = 0; n < CALLERS; n++) pthread_join(callers[n], NULL);
    if (fork() == 0) {
        call_at_every_size(NULL);
        rir_twice_destroy(context);
        _exit(live != 0);
    }
    assert(wait(&status) > 0 && status == 0);
    rir_twice_destroy(context);
}

static void test_each_allocation_may_fail(void) {
    int refused = 0;
    for (size_t n = 0; n < 2; n++) {
        for (long number = 0; number < 30; number++) {
            assert(rir_twice_create(&context, 2) == RIR_OK);
            failing = allocations + number;
            rir_status status = checked_call(number % 2 ? context : NULL, 0, n);
            assert(status == RIR_OK || status == RIR_NO_MEMORY);
            refused += status == RIR_NO_MEMORY;
            failing = -1;
            assert(checked_call(context, 0, n) == RIR_OK);
            rir_twice_destroy(context);
        }
    }
    assert(refused > 0);
}

static void test_bad_arguments(void) {
    const int64_t negative[] = {4, -1}, vast[] = {INT64_MAX, 2}, large[] = {1 << 29, 1 << 29}, empty[] = {0, 5};
    int64_t found[RIR_TWICE_OUT_0_RANK] = {-7, -7};
    float *result = results[0];
    assert(rir_twice_create(&context, 2) == RIR_OK && checked_call(context, 0, 2) == RIR_OK);
    assert(rir_twice_shapes(NULL, found) == RIR_BAD_ARGUMENT);
    assert(rir_twice_shapes(shapes[0], NULL) == RIR_BAD_ARGUMENT);
    assert(rir_twice_shapes(negative, found) == RIR_BAD_ARGUMENT);
    assert(rir_twice_shapes(vast, found) == RIR_BAD_ARGUMENT);
    assert(rir_twice_shapes(large, found) == RIR_BAD_SHAPE && found[0] == -7);
    assert(rir_twice_shapes(shapes[2], found) == RIR_OK && found[0] == 74 && found[1] == 1000);
    assert(rir_twice_run(context, image, NULL, result) == RIR_BAD_ARGUMENT);
    assert(rir_twice_run(context, NULL, shapes[2], result) == RIR_BAD_ARGUMENT);
    assert(rir_twice_run(context, image, shapes[2], NULL) == RIR_BAD_ARGUMENT);
    assert(rir_twice_run(context, image, negative, result) == RIR_BAD_ARGUMENT);
    assert(rir_twice_run(context, image, vast, result) == RIR_BAD_ARGUMENT);
    assert(rir_twice_run(context, result + 3, shapes[1], result) == RIR_BAD_ARGUMENT);
    assert(rir_twice_run(context, result + 4, shapes[1], result) == RIR_OK);
    for (int repeat = 0; repeat < 2; repeat++) assert(rir_twice_run(context, image, empty, result) == RIR_BAD_SHAPE);
    assert(checked_call(context, 0, 2) == RIR_OK);
    rir_twice_destroy(context);
}

static void test_refused_values_and_empty_arrays(void) {
    int64_t indices[] = {0, 2, 3}, picked[3], length = 3;
    assert(rir_checked_run(NULL, indices, &length, picked) == RIR_REFUSED);
    length = 2;
    assert(rir_checked_run(NULL, indices, &length, picked) == RIR_OK && picked[1] == 2);
    length = 0;
    assert(rir_checked_run(NULL, NULL, &length, NULL) == RIR_OK);
}

int main(void) {
    for (int i = 0; i < MOST; i++) image[i] = (float)(i * 7 % 251);
    for (int n = 0; n < CALLERS; n++) assert(rir_twice_run(NULL, image, shapes[n], expected[n]) == RIR_OK);
    test_one_context_serves_many_callers_and_a_forked_child();
    test_each_allocation_may_fail();
    test_bad_arguments();
    test_refused_values_and_empty_arrays();
    assert(allocations > 0 && live == 0);
    return 0;
}
