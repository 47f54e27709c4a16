# cmake -B build && cmake --build build && build/embedding_table
cmake_minimum_required(VERSION 3.16)
project(embedding_table C)

find_package(mxcvt 1.0 REQUIRED)
add_executable(embedding_table embedding_table.c)
target_link_libraries(embedding_table PRIVATE mxcvt::mxcvt)
