#!/usr/bin/env bash
# Builds Confluent's client and its librdkafka with no downloads. Leaving out TLS and optimisation keeps that quick.
set -euo pipefail
cd node_modules/@confluentinc/kafka-javascript
prefix=$PWD/librdkafka
(
  cd deps/librdkafka
  ./configure --prefix="$prefix" --disable-{ssl,gssapi,curl,zstd,lz4-ext,optimization,debug-symbols}
  make -j"${JOBS:-2}" libs
  make install-subdirs
)
BUILD_LIBRDKAFKA=0 CXXFLAGS="-O0 -I$prefix/include/librdkafka" LDFLAGS="-L$prefix/lib -Wl,-rpath,$prefix/lib -Wl,--disable-new-dtags" \
  node-gyp rebuild --jobs "${JOBS:-2}"
