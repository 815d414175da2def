/* What the header promises about contexts, statuses and threads. It is C, and C++ too. */
#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "checked.h"
#include "grow.h"

/* The linker sends the models' calls through these, so that they can be counted and made to fail. */
static int blocks, threads, joined, allocation_fails, threads_left = 1000;
#ifdef __cplusplus
extern "C" {
#endif
void *__real_aligned_alloc(size_t, size_t);
void *__wrap_aligned_alloc(size_t alignment, size_t size) {
    if (allocation_fails) return NULL;
    __atomic_add_fetch(&blocks, 1, __ATOMIC_RELAXED);
    return __real_aligned_alloc(alignment, size);
}
int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);
int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *), void *x) {
    if (threads_left-- <= 0) return EAGAIN;
    threads++;
    return __real_pthread_create(thread, attributes, run, x);
}
int __real_pthread_join(pthread_t, void **);
int __wrap_pthread_join(pthread_t thread, void **result) {
    joined++;
    return __real_pthread_join(thread, result);
}
#ifdef __cplusplus
}
#endif

enum { CALLERS = 4 };
static float images[CALLERS][RIR_GROW_IN_X_COUNT];
static float expected[CALLERS][RIR_GROW_OUT_0_COUNT], results[CALLERS][RIR_GROW_OUT_0_COUNT];
static rir_grow_context *context;

static void *call_again_and_again(void *number) {
    size_t n = (size_t)number;
    for (int round = 0; round < 6; round++) {
        memset(results[n], 0, sizeof results[n]);
        assert(rir_grow_run(context, images[n], results[n]) == RIR_OK);
        assert(memcmp(results[n], expected[n], sizeof results[n]) == 0);
    }
    return NULL;
}

static void test_one_context_serves_many_callers_and_a_forked_child(void) {
    pthread_t callers[CALLERS];
    int status;
    assert(rir_grow_create(&context, 3) == RIR_OK && threads == 2);
    int blocks_before = blocks;
    call_again_and_again(NULL);
    assert(blocks == blocks_before);
    for (size_t n = 0; n < CALLERS; n++) assert(!pthread_create(callers + n, NULL, call_again_and_again, (void *)n));
    for (size_t n = 0; n < CALLERS; n++) pthread_join(callers[n], NULL);
    if (fork() == 0) {
        call_again_and_again(NULL);
        rir_grow_destroy(context);
        _exit(0);
    }
    assert(wait(&status) > 0 && status == 0);
    rir_grow_destroy(context);
    assert(joined == threads);
}

static void test_thread_counts(void) {
    cpu_set_t cores;
    rir_checked_context *small;
    assert(sched_getaffinity(0, sizeof cores, &cores) == 0);
    threads = joined = 0;
    assert(rir_checked_create(&small, 64) == RIR_OK && threads == 0);
    rir_checked_destroy(small);
    assert(rir_grow_create(&context, 0) == RIR_OK);
    assert(threads + 1 == CPU_COUNT(&cores) || (threads >= 15 && CPU_COUNT(&cores) > 16));
    rir_grow_destroy(context);
}

static void test_failures(void) {
    int64_t indices[] = {0, 3, 2}, picked[3];
    rir_checked_context *small;
    assert(rir_checked_create(&small, 0) == RIR_OK);
    assert(rir_checked_run(small, indices, picked) == RIR_REFUSED);
    indices[1] = 1;
    assert(rir_checked_run(small, indices, picked) == RIR_OK && picked[2] == 2);
    assert(rir_checked_run(small, NULL, picked) == RIR_BAD_ARGUMENT);
    assert(rir_checked_run(small, indices, NULL) == RIR_BAD_ARGUMENT);
    int64_t both[6] = {0};
    assert(rir_checked_run(small, both, both + 2) == RIR_BAD_ARGUMENT);
    assert(rir_checked_run(small, both + 2, both) == RIR_BAD_ARGUMENT);
    assert(rir_checked_run(small, both, both + 3) == RIR_OK && rir_checked_run(small, both + 3, both) == RIR_OK);
    assert(rir_grow_create(NULL, 1) == RIR_BAD_ARGUMENT);
    assert(rir_grow_create(&context, -1) == RIR_BAD_ARGUMENT && context == NULL);
    allocation_fails = 1;
    assert(rir_grow_create(&context, 2) == RIR_NO_MEMORY && context == NULL);
    assert(rir_checked_run(NULL, indices, picked) == RIR_NO_MEMORY);
    assert(rir_checked_run(small, indices, picked) == RIR_OK);
    allocation_fails = 0, threads_left = 2, threads = joined = 0;
    assert(rir_grow_create(&context, 5) == RIR_NO_THREADS && context == NULL && joined == 2);
    rir_grow_destroy(NULL);
    rir_checked_destroy(small);
}

int main(void) {
    for (int n = 0; n < CALLERS; n++) {
        for (int i = 0; i < RIR_GROW_IN_X_COUNT; i++) images[n][i] = (float)(i * (n + 3) % 251);
        assert(rir_grow_run(NULL, images[n], expected[n]) == RIR_OK);
    }
    test_one_context_serves_many_callers_and_a_forked_child();
    test_thread_counts();
    test_failures();
    return 0;
}
