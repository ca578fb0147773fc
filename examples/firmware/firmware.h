/* Verifies a firmware image segment by segment. Not for use from two threads or from interrupts. */
#ifndef NDNSEAL_FIRMWARE_H
#define NDNSEAL_FIRMWARE_H

#include <stddef.h>
#include <stdint.h>

/* The largest segment packet. */
#define NDNSEAL_MAX_PACKET_LEN 8750

typedef enum {
    NDNSEAL_OK = 0,
    NDNSEAL_BAD_POLICY = 1,  /* the anchor or the name does not decode */
    NDNSEAL_REFUSED = 2,     /* malformed, forged, expired, revoked or not trusted */
    NDNSEAL_WRONG_IMAGE = 3, /* genuine, but of another name, too old, or not a plain file */
} ndnseal_status;

typedef struct {
    const uint8_t *data; /* never NULL */
    size_t len;
} ndnseal_bytes;

/* What the device knows beforehand. */
typedef struct {
    ndnseal_bytes anchor; /* a certificate file, as text or binary */
    ndnseal_bytes name;   /* the image's name without its version, as a URI */
    uint64_t min_version;
    uint64_t now; /* seconds since the Unix epoch */
} ndnseal_policy;

typedef struct ndnseal_verifier ndnseal_verifier;

typedef struct {
    ndnseal_verifier *verifier;
    uint64_t version;
    uint64_t length;
    uint64_t segments;
} ndnseal_image;

typedef struct {
    uint64_t index;
    uint64_t offset;       /* of the content in the image */
    ndnseal_bytes content; /* within the caller's packet */
} ndnseal_segment;

/* Gives the library all the memory that it will use. Call it once, first, with at least 1 KiB. */
void ndnseal_init(void *heap, size_t len);

/* How far into the heap any allocation has reached. */
size_t ndnseal_heap_peak(void);

/* Verifies `head`: the manifest, the signer's certificate and its issuers, then any cap pages,
 * as packets end to end. Fills `image` on success. No argument is kept. */
ndnseal_status ndnseal_open(const ndnseal_policy *policy, ndnseal_bytes head, ndnseal_image *image);

/* As ndnseal_open, with the `count` revocation lists at `lists`, which is never NULL. Each is a file
 * from `ndnseal cert revoke`. The image is refused if one is not genuine, or if one that a
 * certificate declares is missing or has expired. Of two versions of a list the later counts, so a
 * device that passes its stored list beside a downloaded one never goes back. */
ndnseal_status ndnseal_open_with_lists(const ndnseal_policy *policy, const ndnseal_bytes *lists,
                                       size_t count, ndnseal_bytes head, ndnseal_image *image);

/* Verifies one packet, and fills `segment` on success. Any order will do, and so will repeats:
 * the caller keeps track of which segments it has. */
ndnseal_status ndnseal_verify(ndnseal_verifier *verifier, ndnseal_bytes packet,
                              ndnseal_segment *segment);

void ndnseal_close(ndnseal_verifier *verifier);

/* The program supplies this. It is called if the heap runs out or the library finds a bug. */
_Noreturn void ndnseal_halt(void);

#endif
