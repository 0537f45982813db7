/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * The TCP connection between the two ends of a test, which stands for a job's
 * launcher. A message is a line of JSON: an object with a "type". Every wait is
 * bounded, and a call that fails has found an error.
 */

#ifndef INFO_CONTROL_H_
#define INFO_CONTROL_H_

#include <uct/ib/ccbuf/flow/clock.h>

#include <jansson.h>
#include <netdb.h>

/* It has room for a worker's address, in hexadecimal */
#define INFO_CONTROL_MAX_LINE 65536


typedef struct {
    int fd; /* Or -1 */
    unsigned timeout; /* Seconds */
    char peer[NI_MAXHOST]; /* The name that was given, or the caller's address
                            */
    json_t *next; /* A message that has arrived, or NULL */
    int is_over; /* The peer has failed or gone, and need not be told */
    size_t filled;
    char buffer[INFO_CONTROL_MAX_LINE];
} info_control_t;


/* Returns the socket, or -1. With no address it listens on all. */
int info_control_listen(const char *address, unsigned port);


/* Returns 0 at the deadline too, and then finds no error */
int info_control_accept(info_control_t *control, int listener,
                        uct_ccbuf_time_t deadline);


/* It tries until the time-out, since the other end may be starting */
int info_control_connect(info_control_t *control, const char *host,
                         unsigned port);


int info_control_send(info_control_t *control, const json_t *message);


/* Reads what has come, up to one message, without waiting. The peer's word that
 * it has failed is an error here. */
int info_control_poll(info_control_t *control);


/* Waits for the next message, which must be of this type. The caller owns it.
 */
json_t *info_control_receive(info_control_t *control, const char *type);


/* Finds the error that the peer has sent something wrong. Returns 0. */
int info_control_refuse(const info_control_t *control, const char *what);


/* Tells the peer of our errors, if there are any */
void info_control_close(info_control_t *control);

#endif
