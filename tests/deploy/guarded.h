#include <assert.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Memory that starts where a forbidden page ends, or ends where one starts. */
static void *guarded(size_t size, int at_end) {
    size_t page = sysconf(_SC_PAGESIZE), room = (size + page - 1) / page * page;
    char *block = mmap(NULL, room + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert(block != MAP_FAILED);
    assert(room == 0 || mprotect(block + page, room, PROT_READ | PROT_WRITE) == 0); /* qemu refuses 0 */
    return memset(block + page + at_end * (room - size), at_end ? 0xAB : 0xCD, size);
}
