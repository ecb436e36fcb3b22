# Three ways to package tnc: an installation prefix, a relocatable directory and a Debian package.
PREFIX ?= /usr/local
VERSION := $(shell sed -n 's/^.define TNC_VERSION "\(.*\)"/\1/p' include/tnc.h)
ROOT = $(DESTDIR)$(PREFIX)
INSTALL_DATA = install -D -m 644

.PHONY: install install-command dist gpu-dist deb

install-command: $(BUILD)/tnc cuda mpi
	install -D $(BUILD)/tnc '$(ROOT)/bin/tnc'
	for plugin in $(BUILD)/libtnc-*.so; do \
	  [ ! -e $$plugin ] || $(INSTALL_DATA) -t '$(ROOT)/lib/tnc' $$plugin; done
	$(INSTALL_DATA) -t '$(ROOT)/share/man/man1' man/*.1
	$(INSTALL_DATA) -t '$(ROOT)/share/man/man5' man/*.5
	$(INSTALL_DATA) -t '$(ROOT)/share/tnc' man/network.schema.json
	$(INSTALL_DATA) -t '$(ROOT)/share/tnc/networks' networks/*.*
	$(INSTALL_DATA) cli/completion/tnc.bash '$(ROOT)/share/bash-completion/completions/tnc'
	$(INSTALL_DATA) -t '$(ROOT)/share/zsh/site-functions' cli/completion/_tnc

# The run paths let a program find libtnc.so under any prefix, and find the plug-ins when it is
# linked with libtnc.a.
define PKG_CONFIG_FILE
prefix=$(PREFIX)
includedir=$${prefix}/include
libdir=$${prefix}/lib

Name: tnc
Description: Tensor network contraction
Version: $(VERSION)
Cflags: -I$${includedir}
Libs: -L$${libdir} -Wl,-rpath,$${libdir} -ltnc
Libs.private: -Wl,-rpath,$${libdir}/tnc $(HDF5_SHARED) $(OTHER_LIBS)
endef

install: export PKG_CONFIG_TEXT = $(PKG_CONFIG_FILE)
install: all install-command
	$(INSTALL_DATA) -t '$(ROOT)/include' include/tnc.h
	$(INSTALL_DATA) -t '$(ROOT)/lib' $(BUILD)/$(SONAME) $(BUILD)/libtnc.a
	ln -sf $(SONAME) '$(ROOT)/lib/libtnc.so'
	echo "$$PKG_CONFIG_TEXT" | $(INSTALL_DATA) /dev/stdin '$(ROOT)/lib/pkgconfig/tnc.pc'
	$(INSTALL_DATA) -t '$(ROOT)/share/man/man3' man/*.3
	$(INSTALL_DATA) -t '$(ROOT)/share/tnc/examples' docs/examples/*.c

# OpenBLAS under the name that tnc loads, reduced to the routines that the solver's source names
# (without their type prefix), which saves 9 MiB.
OPENBLAS_ARCHIVE ?= $(shell $(CC) -print-file-name=libopenblas.a)
$(BUILD)/lapack/liblapack.so.3: $(wildcard kernels/cpu/linalg/*.[ch])
	@mkdir -p $(@D)
	grep -ohE '[a-z0-9]+' $^ | sort -u | sed 's/.*/s&_\nd&_\nc&_\nz&_/' >$(@D)/names.txt
	printf 'openblas_%s\n' get_config get_parallel set_num_threads >>$(@D)/names.txt
	sed 's/^/--undefined=/' $(@D)/names.txt >$(@D)/options.txt
	$(LINK) -shared -Wl,@$(@D)/options.txt $(OPENBLAS_ARCHIVE) -l:libgfortran.so.5 -lm -o $@

# Installs the libraries in $(1), and those that they and the command need, except the C library.
define bundle_libraries
$(INSTALL_DATA) -t $(DIST)/lib/tnc $(1) $$(ldd $(BUILD)/tnc $(1) | \
  awk '$$2 == "=>" && $$1 !~ /^lib(c|m|dl|rt|pthread|resolv)\.so/ {print $$3}' | sort -u)
strip $(DIST)/bin/tnc $(DIST)/lib/tnc/*
patchelf --set-rpath '$$ORIGIN' $(DIST)/lib/tnc/*.so.*
endef

# The command with every library that it needs, except the C library, MPI and NVIDIA's.
DIST = $(BUILD)/dist
dist: $(BUILD)/tnc cuda mpi $(BUILD)/lapack/liblapack.so.3
	$(RM) -r $(DIST)
	$(MAKE) install-command DESTDIR= PREFIX=$(DIST)
	$(call bundle_libraries,$(BUILD)/lapack/liblapack.so.3)

# Adds the GPU check. It loads libtnc.so, whose shared HDF5 brings 20 MiB of libraries.
gpu-dist: dist $(BUILD)/$(SONAME)
	$(call bundle_libraries,$(BUILD)/$(SONAME) $(BUILD)/lapack/liblapack.so.3)
	$(INSTALL_DATA) -t $(DIST)/share/tnc tests/bench/gpu*.py tests/bench/cases.py

DEB = $(BUILD)/deb
DEB_BINARIES = tnc/usr/bin/tnc tnc/usr/lib/$(SONAME)
deb: all
	$(RM) -r $(DEB)
	$(MAKE) install DESTDIR=$(DEB)/tnc PREFIX=/usr
	cd $(DEB) && strip $(DEB_BINARIES) && strip --strip-debug tnc/usr/lib/libtnc.a
	mv $(DEB)/tnc/usr/share/zsh/site-functions $(DEB)/tnc/usr/share/zsh/vendor-completions
	$(INSTALL_DATA) /dev/null $(DEB)/debian/control
	mkdir $(DEB)/tnc/DEBIAN
	echo 'activate-noawait ldconfig' >$(DEB)/tnc/DEBIAN/triggers
	cd $(DEB) && dependencies=$$(dpkg-shlibdeps -O $(DEB_BINARIES)) && printf '%s\n' \
	  'Package: tnc' 'Version: $(VERSION)' "Architecture: $$(dpkg --print-architecture)" \
	  'Section: science' 'Priority: optional' 'Maintainer: The tnc project' \
	  "Depends: $${dependencies#*=}, libopenblas0 | liblapack.so.3" \
	  'Description: tensor network contraction: command and C library' >tnc/DEBIAN/control
	dpkg-deb --root-owner-group --build $(DEB)/tnc $(DEB)
