cmake_minimum_required(VERSION 3.22)
project(user LANGUAGES CXX)

find_package(pellucid 0.1 REQUIRED)
add_executable(user main.cpp)
add_executable(manual manual.cpp)
target_link_libraries(user PRIVATE pellucid::pellucid)
target_link_libraries(manual PRIVATE pellucid::pellucid)
