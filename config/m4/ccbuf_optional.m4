# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_OPTIONAL(name, purpose, probe): adds --with-name and the conditional
# HAVE_NAME. The probe sets have_name=yes when the dependency is usable. Its
# absence is an error only if the user asked for it. While
# ccbuf_optional_default is "no", nothing is probed unless it is asked for.
AC_DEFUN([CCBUF_OPTIONAL], [
AC_ARG_WITH([$1],
    [AS_HELP_STRING([--with-$1], [build $2 (default: if $1 is found)])],
    [], [with_$1=${ccbuf_optional_default:-check}])
have_$1=no
AS_CASE([$with_$1],
    [yes|check], [$3],
    [no], [],
    [AC_MSG_ERROR([--with-$1 takes no folder; use CPPFLAGS, LDFLAGS or PATH])])
AS_IF([test "$with_$1" = yes && test "$have_$1" = no],
    [AC_MSG_ERROR([--with-$1 was given, but $1 was not found; see config.log])])
AM_CONDITIONAL([HAVE_]m4_toupper([$1]), [test "$have_$1" = yes])
])
