/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Open MPI decides for itself whether to use UCX, by the names of its
 * transports and the drivers of its devices. If it does not, or if UCX fails to
 * start, it goes on over its own TCP. Both calls do nothing in any other
 * program.
 */

#ifndef UCT_CCBUF_OPEN_MPI_H_
#define UCT_CCBUF_OPEN_MPI_H_

#include "role.h"

/* Changes Open MPI's defaults so that it takes UCX. What the user has set
 * stays. */
void uct_ccbuf_open_mpi_steer(const uct_ccbuf_role_t *role);


/* After an error has been logged: ends the process, if Open MPI would go on
 * without UCX */
void uct_ccbuf_open_mpi_stop(void);

#endif
