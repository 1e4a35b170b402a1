cmake_minimum_required(VERSION 3.22)
project(pellucid VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.cpp)
add_library(pellucid STATIC ${sources})
target_include_directories(pellucid PUBLIC include PRIVATE src)
