cmake_minimum_required(VERSION 3.19)
project(version C)

foreach(unsuitable "99" "0.1...0.9" "0.1...<${VERSION}")
  find_package(mxcvt ${unsuitable} QUIET)
  if(mxcvt_FOUND)
    message(FATAL_ERROR "${mxcvt_VERSION} was taken for ${unsuitable}")
  endif()
endforeach()
find_package(mxcvt 0.1...${VERSION} REQUIRED)
find_package(mxcvt ${VERSION} EXACT REQUIRED)

add_executable(version version.c)
target_link_libraries(version PRIVATE mxcvt::mxcvt_static)
