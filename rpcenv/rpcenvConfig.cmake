# find_package(rpcenv) gives the targets rpcenv::rpcenv and rpcenv::sim, and the function rpcenv_add_schema.
# The flags come from the pkg-config file beside this one, so both ways to build agree.
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

if(NOT TARGET rpcenv::rpcenv)
  set(_rpcenv_path "$ENV{PKG_CONFIG_PATH}")
  set(ENV{PKG_CONFIG_PATH} "${CMAKE_CURRENT_LIST_DIR}/../../pkgconfig:${_rpcenv_path}")
  pkg_check_modules(RPCENV QUIET IMPORTED_TARGET rpcenv)
  if(RPCENV_FOUND)
    pkg_check_modules(RPCENV_SIM QUIET IMPORTED_TARGET rpcenv-sim)
    pkg_get_variable(_rpcenv_schemas rpcenv schemadir)
  endif()
  set(ENV{PKG_CONFIG_PATH} "${_rpcenv_path}")
  if(NOT RPCENV_FOUND)
    set(rpcenv_FOUND FALSE)
    set(rpcenv_NOT_FOUND_MESSAGE "pkg-config does not find what rpcenv depends on; run `pkg-config --print-errors rpcenv`")
    return()
  endif()

  add_library(rpcenv::rpcenv INTERFACE IMPORTED)
  set_target_properties(rpcenv::rpcenv PROPERTIES
    INTERFACE_LINK_LIBRARIES PkgConfig::RPCENV INTERFACE_COMPILE_FEATURES cxx_std_20 RPCENV_SCHEMAS "${_rpcenv_schemas}")
  add_library(rpcenv::sim INTERFACE IMPORTED)
  set_target_properties(rpcenv::sim PROPERTIES INTERFACE_LINK_LIBRARIES "PkgConfig::RPCENV_SIM;rpcenv::rpcenv")
endif()

# rpcenv_add_schema(TARGET FILE...) compiles schemas into the target. Include each by its path from the current folder
# or, if it lies outside that folder, by its name.
function(rpcenv_add_schema target)
  find_program(RPCENV_CAPNP capnp REQUIRED)
  find_program(RPCENV_CAPNPC_CXX capnpc-c++ REQUIRED)
  get_target_property(schemas rpcenv::rpcenv RPCENV_SCHEMAS)
  # The output mirrors each schema's whole path, so that relative imports find their headers.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.schemas")
  file(MAKE_DIRECTORY "${folder}${CMAKE_CURRENT_SOURCE_DIR}")
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}${CMAKE_CURRENT_SOURCE_DIR}>")
  foreach(schema IN LISTS ARGN)
    get_filename_component(source "${schema}" ABSOLUTE)
    get_filename_component(home "${source}" DIRECTORY)
    file(MAKE_DIRECTORY "${folder}${home}")
    add_custom_command(OUTPUT "${folder}${source}.h" "${folder}${source}.c++" DEPENDS ${ARGN} VERBATIM
      COMMAND "${RPCENV_CAPNP}" compile "--output=${RPCENV_CAPNPC_CXX}:${folder}${home}" "--import-path=${schemas}"
        "--src-prefix=${home}" "${source}")
    target_sources(${target} PRIVATE "${folder}${source}.c++")
    file(RELATIVE_PATH name "${CMAKE_CURRENT_SOURCE_DIR}" "${source}")
    if(name MATCHES "^\\.\\./")
      target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}${home}>")
    endif()
  endforeach()
endfunction()
