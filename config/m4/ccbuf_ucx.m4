# SPDX-License-Identifier: BSD-3-Clause
#
# Sets ucx_prefix: what the user gave, the place of the headers that the compiler
# finds, or that of the ucx_info on PATH.
AC_DEFUN([CCBUF_UCX_PREFIX], [
AC_REQUIRE([AC_PROG_CPP])
AC_ARG_WITH([ucx],
    [AS_HELP_STRING([--with-ucx=DIR],
        [prefix of the installed UCX (default: the one that the compiler finds, or else that of ucx_info on PATH)])],
    [], [with_ucx=yes])

AS_CASE([$with_ucx],
    [no], [AC_MSG_ERROR([ccbuf is a UCX plugin and cannot be built without UCX])],
    [yes],
    [AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <uct/api/version.h>]])],
        [ucx_prefix=$(sed -n 's|^@%:@.*"\(.*\)/include/uct/api/version\.h".*|\1|p' conftest.i | sed 1q)],
        [ucx_prefix=])
     AS_IF([test -z "$ucx_prefix"],
        [ucx_prefix=$(command -v ucx_info | sed 's|/bin/ucx_info$||')])
     AS_IF([test -f "$ucx_prefix/include/uct/api/uct.h"], [],
        [AC_MSG_ERROR([UCX's headers were not found; install UCX 1.22 or 1.23 with its development files, or give --with-ucx=DIR])])],
    [ucx_prefix=$with_ucx
     AS_IF([test -f "$ucx_prefix/include/uct/api/uct.h"], [],
        [AC_MSG_ERROR([--with-ucx: $with_ucx/include/uct/api/uct.h does not exist; give the prefix that UCX was installed to, with its development files])])])
ucx_prefix=$(CDPATH= cd "$ucx_prefix" && pwd)
AC_MSG_NOTICE([UCX is in $ucx_prefix])
])

# The module mirrors UCX's private layout; abi/abi.c checks the same range at run
# time.
AC_DEFUN([CCBUF_UCX_VERSION], [
AC_MSG_CHECKING([UCX's version])
AC_COMPUTE_INT([ucx_api], [UCT_API], [[#include <uct/api/version.h>]],
    [AC_MSG_RESULT([unknown])
     AC_MSG_ERROR([$ucx_prefix/include/uct/api/version.h does not compile; see config.log])])
ucx_version=$((ucx_api >> 24)).$((ucx_api >> 16 & 255))
AC_MSG_RESULT([$ucx_version])
AS_CASE([$ucx_version],
    [1.22|1.23], [],
    [0.*|1.?|1.1?|1.20|1.21],
    [AC_MSG_ERROR([UCX $ucx_version in $ucx_prefix is older than 1.22, the first release that loads plugins; give a newer one with --with-ucx=DIR])],
    [AC_MSG_ERROR([UCX $ucx_version in $ucx_prefix is newer than 1.23, the last whose private layout this ccbuf knows; take a later ccbuf, or give another UCX with --with-ucx=DIR])])
])

# Sets ucx_libdir and ucx_suffix. A UCX that was configured with
# --with-soname-suffix=S has libuct-S.so, and libuct.so as a link to it.
AC_DEFUN([CCBUF_UCX_LIBRARY], [
AC_MSG_CHECKING([for libuct])
ucx_library=
ucx_multiarch=$($CC -print-multiarch 2>/dev/null)
for ucx_libdir in lib64 ${ucx_multiarch:+"lib/$ucx_multiarch"} lib; do
    for ccbuf_file in "$ucx_prefix/$ucx_libdir"/libuct.so \
                      "$ucx_prefix/$ucx_libdir"/libuct-*.so; do
        AS_IF([test -f "$ccbuf_file"],
            [ucx_library=$(basename "$(readlink -f "$ccbuf_file")")
             break 2])
    done
done
AS_IF([test -z "$ucx_library"],
    [AC_MSG_RESULT([no])
     AC_MSG_ERROR([UCX's headers are in $ucx_prefix, but libuct.so is in no lib folder there; ccbuf needs UCX's shared libraries])])
ucx_libdir=$ucx_prefix/$ucx_libdir
ucx_suffix=${ucx_library%%.so*}
ucx_suffix=${ucx_suffix@%:@libuct}
AC_MSG_RESULT([$ucx_libdir/$ucx_library])
])

# CCBUF_CHECK_UCX: finds an installed UCX that the module fits, and sets
# UCX_CPPFLAGS, UCX_LIBS, UCP_LIBS, UCX_LT_RELEASE, UCX_SUFFIX and ucx_moduledir.
AC_DEFUN([CCBUF_CHECK_UCX], [
CCBUF_UCX_PREFIX

ccbuf_save_CPPFLAGS=$CPPFLAGS
ccbuf_save_LDFLAGS=$LDFLAGS

# As system headers, since UCX's own trip -Wsign-compare. Naming /usr/include so
# would break #include_next in the C++ library.
AS_IF([test "$ucx_prefix" != /usr], [UCX_CPPFLAGS="-isystem $ucx_prefix/include"])
CPPFLAGS="$UCX_CPPFLAGS $CPPFLAGS"
CCBUF_UCX_VERSION
CCBUF_UCX_LIBRARY

ucx_ldflags=
AS_IF([test "$ucx_prefix" != /usr],
    [LDFLAGS="-L$ucx_libdir $LDFLAGS"
     ucx_ldflags="-L$ucx_libdir -R$ucx_libdir"])
AC_CHECK_LIB([uct$ucx_suffix], [uct_iface_base_query_v2], [:],
    [AC_MSG_ERROR([$ucx_libdir/$ucx_library cannot be linked, or is older than UCX's headers; see config.log])],
    [-lucs$ucx_suffix -lucm$ucx_suffix])

CPPFLAGS=$ccbuf_save_CPPFLAGS
LDFLAGS=$ccbuf_save_LDFLAGS

AC_DEFINE_UNQUOTED([UCX_SUFFIX], ["$ucx_suffix"],
    [What follows the names of UCX's libraries and modules])
AC_SUBST([UCX_LT_RELEASE], ["${ucx_suffix:+-release ${ucx_suffix@%:@-}}"])
AC_SUBST([UCX_CPPFLAGS])
AC_SUBST([UCX_LIBS],
    ["$ucx_ldflags -luct$ucx_suffix -lucs$ucx_suffix -lucm$ucx_suffix"])
AC_SUBST([UCP_LIBS], ["$ucx_ldflags -lucp$ucx_suffix"])
AC_SUBST([ucx_prefix])
AC_SUBST([ucx_moduledir], ["$ucx_libdir/ucx"])
])
