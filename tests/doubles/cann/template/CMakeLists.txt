# The real project is built by CMake. Here, build.sh does all of it.
