# Third-party code. All of it is used as headers or linked statically, so that a binary moves between machines.
find_package(Threads REQUIRED)

# What the project's own targets compile against, and its users do not.
add_library(pellucid_internal INTERFACE)
target_include_directories(pellucid_internal INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(pellucid_internal INTERFACE PELLUCID_VERSION="${PROJECT_VERSION}")

function(pellucid_require_header header package)
  string(MAKE_C_IDENTIFIER "PELLUCID_FOLDER_OF_${header}" folder)
  find_path(${folder} ${header})
  if(NOT ${folder})
    message(FATAL_ERROR "Pellucid needs <${header}>. On Debian and Ubuntu, install ${package}.")
  endif()
  target_include_directories(pellucid_internal SYSTEM INTERFACE ${${folder}})
endfunction()

pellucid_require_header(fmt/core.h libfmt-dev)
pellucid_require_header(minizip/zip.h libminizip-dev)
pellucid_require_header(nlohmann/json.hpp nlohmann-json3-dev)
pellucid_require_header(protozero/pbf_reader.hpp libprotozero-dev)
pellucid_require_header(toml++/toml.h libtomlplusplus-dev)
pellucid_require_header(xxhash.h libxxhash-dev)
pellucid_require_header(zlib.h zlib1g-dev)
if(PELLUCID_BUILD_CLI)
  pellucid_require_header(CLI/CLI.hpp libcli11-dev)
endif()

# Vulkan needs only its headers, since the loader is found at run time, and glslang, which calls SPIRV-Tools.
set(pellucid_has_vulkan ${PELLUCID_VULKAN})
set(pellucid_glslang_archives)
if(PELLUCID_VULKAN)
  find_path(PELLUCID_VULKAN_HEADERS vulkan/vulkan_core.h)
  find_path(PELLUCID_GLSLANG_HEADERS glslang/Public/resource_limits_c.h)
  find_library(PELLUCID_ARCHIVE_glslang libglslang.a)
  find_library(PELLUCID_ARCHIVE_SPIRV-Tools-opt libSPIRV-Tools-opt.a)
  if(PELLUCID_VULKAN_HEADERS AND PELLUCID_GLSLANG_HEADERS AND PELLUCID_ARCHIVE_glslang AND PELLUCID_ARCHIVE_SPIRV-Tools-opt)
    target_include_directories(pellucid_internal SYSTEM INTERFACE ${PELLUCID_VULKAN_HEADERS} ${PELLUCID_GLSLANG_HEADERS})
    # Each comes before those that it calls. Later releases of glslang have merged some of them.
    foreach(name glslang glslang-default-resource-limits SPIRV MachineIndependent GenericCodeGen OGLCompiler OSDependent
        SPIRV-Tools-opt SPIRV-Tools)
      find_library(PELLUCID_ARCHIVE_${name} lib${name}.a)
      if(PELLUCID_ARCHIVE_${name})
        list(APPEND pellucid_glslang_archives ${name})
      endif()
    endforeach()
  else()
    set(pellucid_has_vulkan OFF)
    message(WARNING "Vulkan is left out. On Debian and Ubuntu it needs libvulkan-dev, glslang-dev and spirv-tools.")
  endif()
endif()

set(pellucid_archive_folder ${CMAKE_INSTALL_LIBDIR}/pellucid)

# The archives are installed beside the library, so that its users need none of the -dev packages.
function(pellucid_link_archives target)
  foreach(name minizip z backtrace ${pellucid_glslang_archives})
    find_library(PELLUCID_ARCHIVE_${name} NAMES lib${name}.a ${name} HINTS ${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES})
    set(archive ${PELLUCID_ARCHIVE_${name}})
    if(NOT archive)
      message(FATAL_ERROR "Pellucid needs lib${name}, and it was not found.")
    elseif(NOT archive MATCHES "\\.a$")
      target_link_libraries(${target} PRIVATE ${archive})
      continue()
    endif()
    target_link_libraries(${target} PRIVATE
      $<BUILD_INTERFACE:${archive}> $<INSTALL_INTERFACE:$<INSTALL_PREFIX>/${pellucid_archive_folder}/lib${name}.a>)
    # Hidden, it cannot clash with another copy in the process, and Debian's libz.a links into a shared object.
    # One option for each archive: mold 1.10 runs out of memory on a list of them.
    target_link_options(${target} INTERFACE -Wl,--exclude-libs=lib${name}.a)
    if(PELLUCID_INSTALL)
      install(FILES ${archive} DESTINATION ${pellucid_archive_folder} COMPONENT library)
    endif()
  endforeach()
endfunction()
