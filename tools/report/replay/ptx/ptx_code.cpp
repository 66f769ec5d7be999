#include "tools/report/replay/ptx/ptx_code.hpp"

#include "tools/report/replay/ptx/front_end.hpp"

namespace cudaguard::replay {
namespace {

class PtxCode : public Code {
 public:
  PtxCode(const ptx::Module& module, const ptx::Signature& entry) {
    ptx::Addresses addresses;
    for (const ptx::Variable& variable : module.variables()) {
      const uint64_t address = layout_.add_variable(variable.name, variable.size);
      if (variable.space != ptx::Space::kShared) addresses[variable.name] = address;
    }
    kernel_ = ptx::decode_kernel(module, entry, addresses);
    layout_.static_shared_size = kernel_->static_shared_size;
    layout_.dynamic_shared_start = kernel_->dynamic_shared_start();
    layout_.argument_bank = ptx::kArgumentBank;
  }

  std::string name() const override { return "ptx"; }
  MemoryLayout layout() const override { return layout_; }

  SourceLine source_of(Site site) const override {
    const ptx::Instruction& instruction = instruction_at(site);
    return {kernel_->module->file(instruction.file), instruction.line};
  }

  std::unique_ptr<FrontEnd> make_front_end(Engine& engine) const override {
    return std::make_unique<PtxFrontEnd>(*kernel_, engine);
  }

 private:
  MemoryLayout layout_;
  std::unique_ptr<ptx::Kernel> kernel_;
};

}  // namespace

std::unique_ptr<Code> decode_for_replay(const ptx::Module& module, const ptx::Signature& entry) {
  return std::make_unique<PtxCode>(module, entry);
}

}  // namespace cudaguard::replay
