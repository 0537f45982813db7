# SPDX-License-Identifier: BSD-3-Clause
#
# CCBUF_CHECK_CRYPTO: finds OpenSSL, libsodium if it has AEGIS, and
# intel-ipsec-mb. Sets CRYPTO_LIBS, HAVE_SODIUM and HAVE_IPSEC_MB.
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

dnl The sizes are those in crypto/ipsec_mb.h.
CCBUF_OPTIONAL([ipsec_mb], [a faster AES-256-GCM for short messages],
    [AC_MSG_CHECKING([for intel-ipsec-mb 1.3 or later])
     AC_COMPILE_IFELSE([AC_LANG_PROGRAM([[#include <intel-ipsec-mb.h>]], [[
_Static_assert(IMB_VERSION_NUM >= IMB_VERSION(1, 3, 0), "too old");
_Static_assert(sizeof(struct gcm_key_data) <= 1408, "too large");
_Static_assert(sizeof(struct gcm_context_data) <= 128, "too large");]])],
        [AC_MSG_RESULT([yes])
         AC_CHECK_LIB([IPSec_MB], [init_mb_mgr_auto], [have_ipsec_mb=yes])],
        [AC_MSG_RESULT([no])])])
AS_IF([test "$have_ipsec_mb" = yes],
    [AC_DEFINE([HAVE_IPSEC_MB], [1], [Take AES-256-GCM from intel-ipsec-mb])
     CRYPTO_LIBS="$CRYPTO_LIBS -lIPSec_MB"])

dnl Key files may be UTF-16. The iconv.h of GNU libiconv hides that of libc.
AC_CHECK_DECL([libiconv_open], [CRYPTO_LIBS="$CRYPTO_LIBS -liconv"], [],
    [[#include <iconv.h>]])
AC_SUBST([CRYPTO_LIBS])
])
