# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_COMPILER_FLAGS: sets BASE_CFLAGS and BASE_CXXFLAGS, which every target
# compiles and links with. CFLAGS and CXXFLAGS stay the user's.
AC_DEFUN([CCBUF_COMPILER_FLAGS], [
AC_ARG_ENABLE([werror],
    [AS_HELP_STRING([--enable-werror], [make compiler warnings errors])])
AC_ARG_ENABLE([sanitizer],
    [AS_HELP_STRING([--enable-sanitizer=LIST],
        [build with -fsanitize=LIST, such as address,undefined or thread])],
    [], [enable_sanitizer=no])

AC_ARG_ENABLE([assertions],
    [AS_HELP_STRING([--enable-assertions],
        [check the module's own invariants (default: only with a sanitizer)])],
    [], [enable_assertions=$enable_sanitizer])
AS_IF([test "$enable_assertions" = no],
    [AC_DEFINE([NDEBUG], [1], [Leave assertions out])])

base_flags="-D_GNU_SOURCE -Wall -Wextra -Wno-unused-parameter"
AS_IF([test "$enable_werror" = yes], [base_flags="$base_flags -Werror"])

AS_IF([test "$enable_sanitizer" = yes], [enable_sanitizer=address,undefined])
AS_IF([test "$enable_sanitizer" != no],
    [sanitizer_flags="-fsanitize=$enable_sanitizer -fno-sanitize-recover=all -fno-omit-frame-pointer"
     ccbuf_save_CFLAGS=$CFLAGS
     CFLAGS="$CFLAGS $sanitizer_flags"
     AC_LINK_IFELSE([AC_LANG_PROGRAM()], [],
        [AC_MSG_ERROR([$CC cannot link with -fsanitize=$enable_sanitizer; see config.log])])
     CFLAGS=$ccbuf_save_CFLAGS
     base_flags="$base_flags $sanitizer_flags"])

AC_SUBST([BASE_CFLAGS], ["-std=gnu11 $base_flags"])
AC_SUBST([BASE_CXXFLAGS], ["-std=gnu++17 $base_flags"])
])
