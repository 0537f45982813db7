# SPDX-License-Identifier: BSD-3-Clause
%bcond_without sodium
%bcond_with    ipsec_mb

Name:           ccbuf
Version:        0.2.0
Release:        1%{?dist}
Summary:        UCX transports for RDMA in confidential virtual machines
License:        BSD-3-Clause
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  gcc
BuildRequires:  jansson-devel >= 2.7
BuildRequires:  make
BuildRequires:  openssl-devel >= 1:3.0
BuildRequires:  rdma-core-devel >= 65
BuildRequires:  (ucx-devel >= 1.22 with ucx-devel < 1.24~)
%if %{with sodium}
BuildRequires:  libsodium-devel >= 1.0.19
%endif
%if %{with ipsec_mb}
BuildRequires:  intel-ipsec-mb-devel >= 1.3
%endif

# The module names no library of UCX, and mirrors its private layout, which no
# soname tracks.
Requires:       (ucx%{?_isa} >= 1.22 with ucx%{?_isa} < 1.24~)
Requires:       libibverbs%{?_isa} >= 65

# Nothing links with the module.
%global __provides_exclude_from ^%{_libdir}/ucx/

%description
In a confidential guest the NIC reaches only memory that is shared with the
host, so UCX's own InfiniBand transports fail. This plugin takes their place.
With no settings, it moves ordinary buffers through such memory, encrypted and
authenticated against the host.

%prep
%setup -q

%build
%configure --docdir=%{_docdir}/%{name} --with-mlx5dv --with-efa \
    --with-sodium=%{?with_sodium:yes}%{!?with_sodium:no} \
    --with-ipsec-mb=%{?with_ipsec_mb:yes}%{!?with_ipsec_mb:no}
%make_build

%install
%make_install
rm -f %{buildroot}%{_libdir}/ucx/*.la %{buildroot}%{_libdir}/ucx/*.so
cp -r README.md docs %{buildroot}%{_docdir}/%{name}

%files
%license LICENSE
%{_bindir}/ccbuf_info
%{_docdir}/%{name}
%{_libdir}/ucx/ccbuf
%{_libdir}/ucx/libuct_ccbuf.so.*
%{_mandir}/man1/ccbuf_info.1*
%{_mandir}/man7/ccbuf.7*
%{_prefix}/lib/udev/rules.d/60-ccbuf.rules

%changelog
* Thu Dec 31 2026 The ccbuf authors - 0.2.0-1
- Sealed and in use with no settings. NEWS has the upgrade steps.

* Fri Dec 25 2026 The ccbuf authors - 0.1.0-1
- First release.
