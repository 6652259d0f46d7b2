add_executable(tbroken main.cpp)
