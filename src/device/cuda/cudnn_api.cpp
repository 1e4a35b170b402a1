#include "device/cuda/cudnn_api.hpp"

#include "pellucid/error.hpp"
#include "support/text.hpp"

namespace pellucid::device::cuda::cudnn {

std::string Api::bind(SharedLibrary& library) {
  library.bind(error_text, "cudnnGetErrorString");
  library.bind(create, "cudnnCreate");
  library.bind(destroy, "cudnnDestroy");
  library.bind(set_stream, "cudnnSetStream");
  library.bind(create_descriptor, "cudnnBackendCreateDescriptor");
  library.bind(destroy_descriptor, "cudnnBackendDestroyDescriptor");
  library.bind(set_attribute, "cudnnBackendSetAttribute");
  library.bind(get_attribute, "cudnnBackendGetAttribute");
  library.bind(finalize, "cudnnBackendFinalize");
  library.bind(execute, "cudnnBackendExecute");
  return library.failure();
}

void Api::require(Status status) const {
  if (status != success) throw Error(ErrorKind::Device, text("cuDNN failed: {}", error_text(status)));
}

Descriptor Api::blank(Kind kind) const {
  void* made = nullptr;
  require(create_descriptor(static_cast<int>(kind), &made));
  return {made, destroy_descriptor};
}

Descriptor Api::make(Kind kind, std::initializer_list<Setting> settings) const {
  Descriptor made = blank(kind);
  for (const auto& [attribute, type, count, bytes] : settings)
    require(set_attribute(made.get(), attribute, static_cast<int>(type), count, bytes.data()));
  require(finalize(made.get()));
  return made;
}

std::vector<Descriptor> Api::descriptors_in(const Descriptor& owner, Attribute attribute, Kind kind,
                                            int most) const {
  std::vector<Descriptor> found;
  std::vector<void*> room;
  while (std::ssize(room) < most) room.push_back(found.emplace_back(blank(kind)).get());
  found.resize(values_in(owner, attribute, Type::Descriptor, room).size());
  return found;
}

}  // namespace pellucid::device::cuda::cudnn
