// Links what runs in a backward pass to the line of the forward pass that made its node. Each node
// draws a number from its thread's counter when it is made, and the stack is kept by that number.
#pragma once

#include "shim/frameworks/torch/library.hpp"
#include "shim/state/recorder/recorder.hpp"

namespace cudaguard::torch {

/// Once for the process. With `reads_nodes`, and on a version whose nodes' layout is known, every
/// stack that is captured in a backward pass gets its link.
void hook_autograd(const Library& library, Recorder& recorder, bool reads_nodes);

/// An extension makes nodes too, and may be loaded at any time.
void hook_new_extensions();

// The way that needs no layout, for a finding: the thread that runs the node lends it to a Python
// script on another thread, where torch._C._current_autograd_node() then gives it.

/// False if the thread runs no node, or stacks have their links anyway.
bool offer_current_node();
/// On the script's thread.
void accept_offered_node();
/// No id unless exactly one thread has made a node with this number.
log::StackId stack_of_node(uint64_t number);

}  // namespace cudaguard::torch
