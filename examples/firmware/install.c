/* install ANCHOR.cert NAME MIN_VERSION [LIST]... < BUNDLE > IMAGE
 *
 * Stands in for a boot loader on a Linux host: standard input is the download, and standard output
 * the spare flash slot, which may be booted only if the exit status is 0. It reports the stack and
 * heap that were used. Exit status: 1 a local failure, 2 usage, 3 the image is refused. */
#define _DEFAULT_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "firmware.h"

enum { LOCAL = 1, USAGE = 2, REFUSED = 3, UNTOUCHED = 0xa5, MAX_LISTS = 8 };

/* Enough for every algorithm. docs/library.md says how little one of them needs. */
static uint8_t heap[512 << 10], stack[512 << 10], record[128 << 10], anchor[64 << 10];
static uint8_t list_files[MAX_LISTS][64 << 10];
static ndnseal_policy policy;
static ndnseal_bytes lists[MAX_LISTS];
static size_t list_count;

static _Noreturn void fail(int status, const char *cause) {
    fprintf(stderr, "install: %s\n", cause);
    exit(status);
}

void ndnseal_halt(void) {
    fail(LOCAL, "the verifier has halted; it may need a larger heap");
}

/* Reads until `len` bytes have come or the file ends, and returns their number. */
static size_t read_up_to(int file, uint8_t *buffer, size_t len) {
    size_t done = 0;
    for (ssize_t count = 1; done < len && count > 0; done += count)
        if ((count = read(file, buffer + done, len - done)) < 0) fail(LOCAL, "cannot read");
    return done;
}

/* A bundle is a series of records, each after its length in four big-endian bytes. */
static ndnseal_bytes next_record(void) {
    uint8_t size[4];
    if (read_up_to(STDIN_FILENO, size, 4) < 4) fail(REFUSED, "the bundle is cut short");
    size_t len = (size_t)size[0] << 24 | size[1] << 16 | size[2] << 8 | size[3];
    if (len > sizeof record) fail(REFUSED, "a record is too long");
    if (read_up_to(STDIN_FILENO, record, len) < len) fail(REFUSED, "the bundle is cut short");
    return (ndnseal_bytes){record, len};
}

static void install(void) {
    ndnseal_image image;
    switch (ndnseal_open_with_lists(&policy, lists, list_count, next_record(), &image)) {
    case NDNSEAL_OK: break;
    case NDNSEAL_BAD_POLICY: fail(USAGE, "the anchor or the name is not valid");
    case NDNSEAL_REFUSED: fail(REFUSED, "the manifest is not genuine");
    case NDNSEAL_WRONG_IMAGE: fail(REFUSED, "the image is not the one asked for");
    }
    /* Insisting on order shows that none is missing, with no table of segments. */
    for (uint64_t index = 0; index < image.segments; index++) {
        ndnseal_segment segment;
        if (ndnseal_verify(image.verifier, next_record(), &segment) != NDNSEAL_OK)
            fail(REFUSED, "a segment is not genuine");
        if (segment.index != index) fail(REFUSED, "a segment is out of order");
        ndnseal_bytes content = segment.content;
        if (write(STDOUT_FILENO, content.data, content.len) != (ssize_t)content.len)
            fail(LOCAL, "cannot write the image");
    }
    ndnseal_close(image.verifier);
}

/* Runs `install` on a painted stack, and returns how much of the paint is gone. */
static size_t install_and_measure_stack(void) {
    ucontext_t caller, callee;
    memset(stack, UNTOUCHED, sizeof stack);
    getcontext(&callee);
    callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    callee.uc_link = &caller;
    makecontext(&callee, install, 0);
    swapcontext(&caller, &callee);
    size_t untouched = 0;
    while (stack[untouched] == UNTOUCHED) untouched++;
    return sizeof stack - untouched;
}

int main(int argc, char **argv) {
    if (argc < 4 || argc > 4 + MAX_LISTS)
        fail(USAGE, "usage: install ANCHOR.cert NAME MIN_VERSION [LIST]... < BUNDLE > IMAGE");
    int file = open(argv[1], O_RDONLY);
    if (file < 0) fail(LOCAL, "cannot open the anchor");
    char *end;
    policy = (ndnseal_policy){
        .anchor = {anchor, read_up_to(file, anchor, sizeof anchor)},
        .name = {(const uint8_t *)argv[2], strlen(argv[2])},
        .min_version = strtoull(argv[3], &end, 10),
        .now = time(NULL),
    };
    if (end == argv[3] || *end) fail(USAGE, "the minimum version is not a number");
    for (char **path = argv + 4; *path; path++) {
        if ((file = open(*path, O_RDONLY)) < 0) fail(LOCAL, "cannot open a revocation list");
        uint8_t *buffer = list_files[list_count];
        lists[list_count++] = (ndnseal_bytes){buffer, read_up_to(file, buffer, sizeof *list_files)};
    }

    ndnseal_init(heap, sizeof heap);
    size_t stack_peak = install_and_measure_stack();
    fprintf(stderr, "stack %zu heap %zu\n", stack_peak, ndnseal_heap_peak());
    return 0;
}
