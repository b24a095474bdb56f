cmake_minimum_required(VERSION 3.18)

file(STRINGS "${CMAKE_CURRENT_SOURCE_DIR}/../Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(lanecast VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_program(LANECAST_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)

# The target is cached because CMake may run again without this environment.
if(NOT CARGO_BUILD_TARGET AND NOT "$ENV{CARGO_BUILD_TARGET}" STREQUAL "")
    set(CARGO_BUILD_TARGET "$ENV{CARGO_BUILD_TARGET}" CACHE STRING "Rust's target, if not the C compiler's")
endif()
include(cmake/lanecast-rust-target.cmake)
lanecast_rust_target(rust_target)
message(STATUS "Building lanecast for ${rust_target}")

# Cargo would link the shared library with the host's compiler, unless the user has named a linker.
# A compiler that comes with arguments, such as `ccache gcc`, cannot be named to Rust.
string(TOUPPER "CARGO_TARGET_${rust_target}_LINKER" linker_variable)
string(REPLACE "-" "_" linker_variable "${linker_variable}")
set(link_flags)
if(CMAKE_CROSSCOMPILING AND NOT rust_target MATCHES "msvc$" AND NOT CMAKE_C_COMPILER_ARG1
        AND NOT DEFINED ENV{${linker_variable}})
    list(APPEND link_flags "-Clinker=${CMAKE_C_COMPILER}")
    if(CMAKE_C_COMPILER_TARGET AND CMAKE_C_COMPILER_ID MATCHES Clang)
        list(APPEND link_flags "-Clink-arg=--target=${CMAKE_C_COMPILER_TARGET}")
    endif()
    if(CMAKE_SYSROOT)
        list(APPEND link_flags "-Clink-arg=--sysroot=${CMAKE_SYSROOT}")
    endif()
endif()

set(lanecast_INCLUDE_DIR "${PROJECT_SOURCE_DIR}/include")
set(lanecast_LIBRARY_DIR "${PROJECT_BINARY_DIR}/cargo/${rust_target}/release")
set(lanecast_DLL_DIR "${lanecast_LIBRARY_DIR}")
include(cmake/lanecast-targets.cmake)

# The library is optimised whatever the build type. Cargo knows when there is nothing to do.
add_custom_target(lanecast_cargo ALL
    COMMAND "${LANECAST_CARGO}" rustc --lib --release --locked --manifest-path "${PROJECT_SOURCE_DIR}/Cargo.toml"
        --target "${rust_target}" --target-dir "${PROJECT_BINARY_DIR}/cargo" -- ${link_flags}
    BYPRODUCTS "${lanecast_static_FILE}" "${lanecast_shared_FILE}" ${lanecast_import_FILE}
    USES_TERMINAL VERBATIM)
add_dependencies(lanecast::static lanecast_cargo)
add_dependencies(lanecast::shared lanecast_cargo)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/lanecast")
configure_package_config_file(cmake/lanecast-config.cmake.in lanecast-config.cmake
    INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_BINDIR CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(lanecast-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
list(TRANSFORM lanecast_SYSTEM_LIBRARIES PREPEND -l OUTPUT_VARIABLE system_flags)
list(JOIN system_flags " " system_flags)
configure_file(cmake/lanecast.pc.in lanecast.pc @ONLY)

install(FILES include/lanecast.h TYPE INCLUDE)
install(FILES "${lanecast_static_FILE}" ${lanecast_import_FILE} TYPE LIB)
if(WIN32)
    install(FILES "${lanecast_shared_FILE}" TYPE BIN)
else()
    # The linker uses the name with no version, and so do programs that were linked before there was one.
    install(FILES "${lanecast_shared_FILE}" TYPE LIB RENAME "${lanecast_SONAME}")
    get_filename_component(link "${lanecast_shared_FILE}" NAME)
    if(NOT link STREQUAL lanecast_SONAME)
        file(CREATE_LINK "${lanecast_SONAME}" "${PROJECT_BINARY_DIR}/${link}" SYMBOLIC)
        install(FILES "${PROJECT_BINARY_DIR}/${link}" TYPE LIB)
    endif()
endif()
install(FILES "${PROJECT_BINARY_DIR}/lanecast.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES cmake/lanecast-targets.cmake "${PROJECT_BINARY_DIR}/lanecast-config.cmake"
    "${PROJECT_BINARY_DIR}/lanecast-config-version.cmake" DESTINATION "${package_dir}")
