// Reading and writing tensor files: npy, npz and safetensors.
//
// Readers go by a file's content and writers by its extension. A writer replaces its file whole or not at
// all.
#pragma once

#include <string>
#include <vector>

#include "pellucid/array.hpp"
#include "pellucid/host_tensor.hpp"
#include "pellucid/runtime.hpp"

namespace pellucid {

/// Every tensor of a file, in the file's order. The one tensor of an npy file has an empty name.
std::vector<NamedTensor> read_tensors(const std::string& path);

/// Writes `.npz`, `.safetensors`, or `.npy` for a single tensor. Only npz can be `compressed`.
void write_tensors(const std::string& path, const std::vector<NamedTensor>& tensors, bool compressed = false);

/// The only array of a file. Reports name the file if the array holds a NaN or an Inf.
Array load(const std::string& path, const Device& device = {}, Location where = {});
/// Every array of a file, in the file's order.
std::vector<NamedArray> load_all(const std::string& path, const Device& device = {}, Location where = {});

/// Writes one array, as "arr_0" in the formats that name their arrays. Raises what reading it would raise.
void save(const std::string& path, const Array& array, Location where = {});
void save_all(const std::string& path, const std::vector<NamedArray>& arrays, bool compressed = false,
              Location where = {});

void write_text(const std::string& path, std::string_view content);
/// Throws what writing `path` would, but leaves it as it is. For finding that out before slow work.
void require_writable(const std::string& path);

/// Computes `array` and copies it to the host. Raises what reading it would raise.
HostTensor to_host(const Array& array, Location where = {});

}  // namespace pellucid
