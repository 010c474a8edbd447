cmake_minimum_required(VERSION 3.20...4.1)
project(steepest LANGUAGES CXX)

option(STEEPEST_WERROR "Treat the compiler's warnings as errors" OFF)
option(STEEPEST_UNITY "Compile the bindings as one file" ON)
option(STEEPEST_THIS_CPU "Leave out the instruction sets that this CPU cannot run" OFF)

if(CMAKE_CXX_COMPILER_ID STREQUAL "MSVC")
  message(FATAL_ERROR "steepest uses GCC's vector extensions. On Windows, build with clang-cl.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(src/cpp)
add_compile_options(-Wall -Wextra -Wshadow $<$<BOOL:${STEEPEST_WERROR}>:-Werror>)

# A file named *.isa.cpp is compiled once for each instruction set; all others are compiled once.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/cpp/*.cpp)
set(isa_sources ${sources})
list(FILTER isa_sources INCLUDE REGEX "\\.isa\\.cpp$")
list(FILTER sources EXCLUDE REGEX "\\.isa\\.cpp$")

# NO_EXTRAS turns off link-time optimisation, which could move code between instruction sets.
pybind11_add_module(_native NO_EXTRAS ${sources})
target_link_libraries(_native PRIVATE Threads::Threads)

# Most of the time to compile a file of bindings goes to pybind11's templates, which they all share.
if(STEEPEST_UNITY)
  file(GLOB bindings src/cpp/bindings/*.cpp)
  set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP bindings)
  set_target_properties(_native PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
endif()

function(add_instruction_set name)
  add_library(${name} OBJECT ${isa_sources})
  target_compile_definitions(${name} PRIVATE STEEPEST_ISA=${name})
  # Optimised in every build type: a shared inline function must not survive as a symbol.
  target_compile_options(${name} PRIVATE -O3 -ffp-contract=fast -fno-math-errno ${ARGN})
  string(TOUPPER ${name} upper)
  target_compile_definitions(_native PRIVATE STEEPEST_HAS_${upper})
  target_link_libraries(_native PRIVATE ${name})
  set(isa_objects ${isa_objects} "${name}=$<JOIN:$<TARGET_OBJECTS:${name}>,|>" PARENT_SCOPE)
endfunction()

include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" targets_x86_64)
check_cxx_symbol_exists(__aarch64__ "" targets_aarch64)

set(wants_avx2 ON)
set(wants_avx512 ON)
if(targets_x86_64 AND STEEPEST_THIS_CPU)
  set(CMAKE_REQUIRED_FLAGS -march=native)
  check_cxx_symbol_exists(__AVX2__ "" runs_avx2)
  check_cxx_symbol_exists(__AVX512VL__ "" runs_avx512)
  unset(CMAKE_REQUIRED_FLAGS)
  set(wants_avx2 "${runs_avx2}")
  set(wants_avx512 "${runs_avx512}")
endif()

add_instruction_set(baseline)
if(targets_x86_64)
  set(avx2_flags -mavx2 -mfma -mbmi -mbmi2)
  if(wants_avx2)
    add_instruction_set(avx2 ${avx2_flags})
  endif()
  if(wants_avx512)
    add_instruction_set(avx512 ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  endif()
elseif(targets_aarch64)
  add_instruction_set(neon)
endif()

if(CMAKE_SYSTEM_NAME STREQUAL "Linux" AND CMAKE_NM)
  add_custom_command(TARGET _native PRE_LINK VERBATIM
    COMMAND Python::Interpreter ${CMAKE_SOURCE_DIR}/tools/check_symbols.py ${CMAKE_NM} ${isa_objects})
endif()

install(TARGETS _native DESTINATION steepest)
