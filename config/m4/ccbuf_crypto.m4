# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_CHECK_CRYPTO: finds OpenSSL, and libsodium if it has AEGIS. Sets
# CRYPTO_LIBS and HAVE_SODIUM.
AC_DEFUN([CCBUF_CHECK_CRYPTO], [
AC_CHECK_HEADER([openssl/kdf.h], [],
    [AC_MSG_ERROR([OpenSSL's headers were not found; install OpenSSL 3 with its development files, or point CPPFLAGS and LDFLAGS at it])])
AC_CHECK_LIB([crypto], [EVP_KDF_fetch], [CRYPTO_LIBS=-lcrypto],
    [AC_MSG_ERROR([libcrypto lacks EVP_KDF_fetch; OpenSSL 3 or later is needed])])

CCBUF_OPTIONAL([sodium], [the AEGIS-128L cipher],
    [AC_CHECK_HEADER([sodium.h],
        [AC_CHECK_LIB([sodium], [crypto_aead_aegis128l_encrypt_detached],
            [have_sodium=yes])])])
AS_IF([test "$have_sodium" = yes],
    [AC_DEFINE([HAVE_SODIUM], [1], [Build the AEGIS-128L cipher])
     CRYPTO_LIBS="$CRYPTO_LIBS -lsodium"])

dnl Key files may be UTF-16. The iconv.h of GNU libiconv hides that of libc.
AC_CHECK_DECL([libiconv_open], [CRYPTO_LIBS="$CRYPTO_LIBS -liconv"], [],
    [[#include <iconv.h>]])
AC_SUBST([CRYPTO_LIBS])
])
