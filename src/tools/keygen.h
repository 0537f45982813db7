/* SPDX-License-Identifier: BSD-3-Clause */

/* Making a job key */

#ifndef INFO_KEYGEN_H_
#define INFO_KEYGEN_H_

/* Writes a new file of mode 0600. Whatever is at the path stays as it is. */
void info_keygen_run(const char *path);

#endif
