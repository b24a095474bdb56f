cmake_minimum_required(VERSION 3.18)

file(STRINGS "${CMAKE_CURRENT_SOURCE_DIR}/../Cargo.toml" version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(lanecast VERSION ${version} LANGUAGES C)

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
find_program(LANECAST_CARGO cargo HINTS "$ENV{HOME}/.cargo/bin" REQUIRED)

set(lanecast_INCLUDE_DIR "${PROJECT_SOURCE_DIR}/include")
set(lanecast_LIBRARY_DIR "${PROJECT_BINARY_DIR}/cargo/release")
include(cmake/lanecast-targets.cmake)

# Always optimised, whatever the build type. Cargo knows when there is nothing to do.
add_custom_target(lanecast_cargo ALL
    COMMAND "${LANECAST_CARGO}" build --release --locked --manifest-path "${PROJECT_SOURCE_DIR}/Cargo.toml"
        --target-dir "${PROJECT_BINARY_DIR}/cargo"
    BYPRODUCTS "${lanecast_static_FILE}" "${lanecast_shared_FILE}"
    USES_TERMINAL VERBATIM)
add_dependencies(lanecast::static lanecast_cargo)
add_dependencies(lanecast::shared lanecast_cargo)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/lanecast")
configure_package_config_file(cmake/lanecast-config.cmake.in lanecast-config.cmake
    INSTALL_DESTINATION "${package_dir}" PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(lanecast-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH include_from_lib "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(cmake/lanecast.pc.in lanecast.pc @ONLY)

install(FILES include/lanecast.h TYPE INCLUDE)
install(FILES "${lanecast_static_FILE}" TYPE LIB)
# The linker uses the name with no version, and so do programs that were linked before there was one.
install(FILES "${lanecast_shared_FILE}" TYPE LIB RENAME "${lanecast_SONAME}")
get_filename_component(link "${lanecast_shared_FILE}" NAME)
if(NOT link STREQUAL lanecast_SONAME)
    file(CREATE_LINK "${lanecast_SONAME}" "${PROJECT_BINARY_DIR}/${link}" SYMBOLIC)
    install(FILES "${PROJECT_BINARY_DIR}/${link}" TYPE LIB)
endif()
install(FILES "${PROJECT_BINARY_DIR}/lanecast.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES cmake/lanecast-targets.cmake "${PROJECT_BINARY_DIR}/lanecast-config.cmake"
    "${PROJECT_BINARY_DIR}/lanecast-config-version.cmake" DESTINATION "${package_dir}")
