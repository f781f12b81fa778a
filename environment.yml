# conda-forge's newest of each dependency. It serves a system whose own packages are too old; see docs/compatibility.md.
name: keyway
channels: [conda-forge]
dependencies: [cxx-compiler, c-compiler, cmake, ninja, ccache, libabseil, benchmark, catch2, cli11, dlpack, eigen, libhwy, tbb-devel]
