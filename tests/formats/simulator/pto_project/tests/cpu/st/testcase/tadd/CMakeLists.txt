add_executable(tadd main.cpp tadd_kernel.cpp)
target_link_libraries(tadd GTest::GTest GTest::Main)
