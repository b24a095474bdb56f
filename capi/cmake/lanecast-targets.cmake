# The targets, from lanecast_INCLUDE_DIR and lanecast_LIBRARY_DIR: in a build, and after an install.

set(lanecast_static_FILE "${lanecast_LIBRARY_DIR}/liblanecast${CMAKE_STATIC_LIBRARY_SUFFIX}")
set(lanecast_shared_FILE "${lanecast_LIBRARY_DIR}/liblanecast${CMAKE_SHARED_LIBRARY_SUFFIX}")
if(APPLE)
    set(lanecast_SONAME liblanecast.0.dylib)
elseif(CMAKE_SYSTEM_NAME MATCHES "^(Linux|FreeBSD)$")
    set(lanecast_SONAME liblanecast.so.0)
else()
    get_filename_component(lanecast_SONAME "${lanecast_shared_FILE}" NAME)
endif()
if(TARGET lanecast::lanecast)
    return()
endif()

add_library(lanecast::static STATIC IMPORTED GLOBAL)
set_target_properties(lanecast::static PROPERTIES
    IMPORTED_LOCATION "${lanecast_static_FILE}"
    INTERFACE_INCLUDE_DIRECTORIES "${lanecast_INCLUDE_DIR}"
    INTERFACE_LINK_LIBRARIES "pthread;m;${CMAKE_DL_LIBS}")

add_library(lanecast::shared SHARED IMPORTED GLOBAL)
set_target_properties(lanecast::shared PROPERTIES
    IMPORTED_LOCATION "${lanecast_shared_FILE}"
    INTERFACE_INCLUDE_DIRECTORIES "${lanecast_INCLUDE_DIR}")

if(BUILD_SHARED_LIBS)
    add_library(lanecast::lanecast ALIAS lanecast::shared)
else()
    add_library(lanecast::lanecast ALIAS lanecast::static)
endif()
