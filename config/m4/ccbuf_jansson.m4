# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_CHECK_JANSSON: finds the library that writes ccbuf_info's JSON. Sets
# JANSSON_LIBS.
AC_DEFUN([CCBUF_CHECK_JANSSON], [
AC_CHECK_HEADER([jansson.h], [],
    [AC_MSG_ERROR([jansson.h was not found; install Jansson with its development files, or point CPPFLAGS and LDFLAGS at it])])
AC_CHECK_LIB([jansson], [json_stringn], [JANSSON_LIBS=-ljansson],
    [AC_MSG_ERROR([libjansson lacks json_stringn; Jansson 2.7 or later is needed])])
AC_SUBST([JANSSON_LIBS])
])
