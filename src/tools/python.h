/* SPDX-License-Identifier: BSD-3-Clause */

/* --python: whether each UCX of a Python environment loads the module */

#ifndef INFO_PYTHON_H_
#define INFO_PYTHON_H_

/* It is given as an interpreter, or as the environment's folder. The timeout is
 * in seconds, for each load. */
void info_python_run(const char *environment, unsigned long timeout);

#endif
