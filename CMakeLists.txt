cmake_minimum_required(VERSION 3.22)
project(pellucid VERSION 0.1.0 LANGUAGES NONE)

option(PELLUCID_BUILD_CLI "Build the pellucid command" ON)
option(PELLUCID_BUILD_EXAMPLES "Build the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(PELLUCID_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(PELLUCID_BUILD_PYTHON "Build the Python module" OFF)
option(PELLUCID_VULKAN "Build the Vulkan back end, if its development packages are installed" ON)
option(PELLUCID_INSTALL "Install the library, its headers and its CMake package" ${PROJECT_IS_TOP_LEVEL})
set(PELLUCID_PREBUILT "" CACHE PATH "An installation of this version, around which to build only the Python module")

include(cmake/Missing.cmake)
pellucid_require_compiler()
enable_language(CXX)
include(GNUInstallDirs)
include(cmake/Toolchain.cmake)

# The wheels for all versions of Python share one build of the library and the command.
if(PELLUCID_PREBUILT)
  find_package(pellucid ${PROJECT_VERSION} EXACT CONFIG REQUIRED PATHS ${PELLUCID_PREBUILT} NO_DEFAULT_PATH)
  set(pellucid_command ${PELLUCID_PREBUILT}/${CMAKE_INSTALL_BINDIR}/pellucid)
  add_subdirectory(python)
  return()
endif()

include(cmake/Dependencies.cmake)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.cpp)
if(pellucid_has_vulkan)
  list(FILTER library_sources EXCLUDE REGEX "/src/device/vulkan/absent\\.cpp$")
else()
  list(FILTER library_sources EXCLUDE REGEX "/src/device/vulkan/[a-z_]+\\.cpp$")
  list(APPEND library_sources src/device/vulkan/absent.cpp)
endif()
add_library(pellucid STATIC ${library_sources})
add_library(pellucid::pellucid ALIAS pellucid)
target_compile_features(pellucid PUBLIC cxx_std_20)
target_include_directories(pellucid
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(pellucid PRIVATE $<BUILD_INTERFACE:pellucid_internal> Threads::Threads ${CMAKE_DL_LIBS})
pellucid_link_archives(pellucid)
pellucid_unite_folders(pellucid)
# These set macros that change a library's header.
set_source_files_properties(src/support/hash.cpp src/core/option_file.cpp src/support/text.cpp src/frontend/io/zip_reader.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# Their sums stay in registers only at this level, whatever the kind of build.
set_source_files_properties(src/device/cpu/convolution_tiles.cpp src/device/cpu/coded_product.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O2)
# Likewise, their loops become vector instructions only at this one.
set_source_files_properties(src/device/cpu/ordering.cpp src/device/cpu/sorting_network.cpp src/device/cpu/value_sort.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON COMPILE_OPTIONS -O3)
set_source_files_properties(src/support/symbols.cpp
  PROPERTIES COMPILE_DEFINITIONS PELLUCID_BACKTRACE_PREFIX="${pellucid_backtrace_prefix}")

# A program of this project. It may include the headers in src/.
function(pellucid_add_program name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE pellucid pellucid_internal)
  pellucid_unite_folders(${name})
endfunction()

if(PELLUCID_BUILD_CLI)
  file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
  pellucid_add_program(pellucid_cli ${cli_sources})
  set_target_properties(pellucid_cli PROPERTIES OUTPUT_NAME pellucid)
  set(pellucid_command $<TARGET_FILE:pellucid_cli>)
endif()

if(PELLUCID_BUILD_EXAMPLES)
  file(GLOB example_sources CONFIGURE_DEPENDS examples/*.cpp)
  foreach(source IN LISTS example_sources)
    get_filename_component(name ${source} NAME_WE)
    pellucid_add_program(${name} ${source})
  endforeach()
  file(GLOB bench_sources CONFIGURE_DEPENDS bench/*.cpp)
  pellucid_add_program(pellucid_bench ${bench_sources})
endif()

if(PELLUCID_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(PELLUCID_INSTALL)
  include(cmake/Install.cmake)
endif()

if(PELLUCID_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_executable(fuzz_parsers EXCLUDE_FROM_ALL tools/fuzz/parsers.cpp)
  target_link_libraries(fuzz_parsers PRIVATE pellucid pellucid_internal -fsanitize=fuzzer)
endif()
