# Defines the targets, both in a build and after an install. The caller sets lanecast_INCLUDE_DIR,
# lanecast_LIBRARY_DIR and lanecast_DLL_DIR.

# These are the names of cargo's files, and the libraries that `rustc --print native-static-libs` lists.
set(lanecast_static_FILE "${lanecast_LIBRARY_DIR}/liblanecast.a")
set(lanecast_shared_FILE "${lanecast_LIBRARY_DIR}/liblanecast${CMAKE_SHARED_LIBRARY_SUFFIX}")
set(lanecast_import_FILE "")
set(lanecast_SONAME liblanecast.so)
set(lanecast_SYSTEM_LIBRARIES pthread m ${CMAKE_DL_LIBS})
if(WIN32)
    set(lanecast_shared_FILE "${lanecast_DLL_DIR}/lanecast.dll")
    set(lanecast_SYSTEM_LIBRARIES kernel32 ntdll userenv ws2_32 dbghelp)
    if(NOT MINGW)
        set(lanecast_static_FILE "${lanecast_LIBRARY_DIR}/lanecast.lib")
        set(lanecast_import_FILE "${lanecast_LIBRARY_DIR}/lanecast.dll.lib")
    else()
        set(lanecast_import_FILE "${lanecast_LIBRARY_DIR}/liblanecast.dll.a")
    endif()
elseif(APPLE)
    set(lanecast_SONAME liblanecast.0.dylib)
    set(lanecast_SYSTEM_LIBRARIES "")
elseif(ANDROID)
    set(lanecast_SYSTEM_LIBRARIES m dl)
elseif(CMAKE_SYSTEM_NAME MATCHES "^(Linux|FreeBSD)$")
    set(lanecast_SONAME liblanecast.so.0)
endif()
if(TARGET lanecast::lanecast)
    return()
endif()

add_library(lanecast::static STATIC IMPORTED GLOBAL)
set_target_properties(lanecast::static PROPERTIES
    IMPORTED_LOCATION "${lanecast_static_FILE}"
    INTERFACE_INCLUDE_DIRECTORIES "${lanecast_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES "${lanecast_SYSTEM_LIBRARIES}")

add_library(lanecast::shared SHARED IMPORTED GLOBAL)
set_target_properties(lanecast::shared PROPERTIES
    IMPORTED_LOCATION "${lanecast_shared_FILE}"
    INTERFACE_INCLUDE_DIRECTORIES "${lanecast_INCLUDE_DIR}")

if(WIN32)
    set_target_properties(lanecast::shared PROPERTIES IMPORTED_IMPLIB "${lanecast_import_FILE}")
elseif(APPLE)
    # CMake gives a program a search path only if it knows that the install name needs one.
    set_target_properties(lanecast::shared PROPERTIES IMPORTED_SONAME "@rpath/${lanecast_SONAME}")
endif()

if(BUILD_SHARED_LIBS)
    add_library(lanecast::lanecast ALIAS lanecast::shared)
else()
    add_library(lanecast::lanecast ALIAS lanecast::static)
endif()
