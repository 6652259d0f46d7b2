cmake_minimum_required(VERSION 3.16)
project(tile_tests CXX)

find_package(GTest REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_subdirectory(testcase/${TEST_CASE})
