// Graph mode's prototypes, which repeat what the definition says. They leave nothing behind.
#pragma once

namespace mcore {
struct Prototype {
    constexpr Prototype part() const { return {}; }
};
}  // namespace mcore

#define REG_OP(type) constexpr auto mcore_prototype_##type = ::mcore::Prototype()
#define OP_END_FACTORY_REG(type) part();
#define INPUT(...) part()
#define OPTIONAL_INPUT(...) part()
#define DYNAMIC_INPUT(...) part()
#define OUTPUT(...) part()
#define DYNAMIC_OUTPUT(...) part()
#define ATTR(...) part()
#define REQUIRED_ATTR(...) part()
#define DATATYPE(...) part()
