# A user's project. It adds the checkout that LANECAST_CHECKOUT names, or else finds an installed lanecast.
cmake_minimum_required(VERSION 3.18)
project(user LANGUAGES C CXX)

if(LANECAST_CHECKOUT)
    add_subdirectory("${LANECAST_CHECKOUT}/capi" lanecast)
else()
    find_package(lanecast 0.1 REQUIRED)
endif()

add_compile_options(-Wall -Wextra -Wpedantic -Werror)
if(NOT CMAKE_CROSSCOMPILING)
    add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
    add_link_options(-fsanitize=address,undefined)
endif()

add_executable(api api.cpp)
target_compile_features(api PRIVATE cxx_std_17)
target_link_libraries(api PRIVATE lanecast::lanecast)

find_package(Threads REQUIRED)
add_executable(engine engine.cpp)
target_compile_features(engine PRIVATE cxx_std_17)
target_link_libraries(engine PRIVATE lanecast::lanecast Threads::Threads)
