// What probe.py adds to its copy of a source, where `volatile` stands for an address space.
// No source includes this file.

// The chip's C++ library knows nothing of address spaces, so it never removes one.
template <class T> requires true struct std::remove_cv<volatile T> { using type = volatile T; };
template <class T> requires true struct std::remove_cv<const volatile T> { using type = volatile T; };
template <class T> requires true struct std::remove_volatile<volatile T> { using type = volatile T; };

namespace mcore {

constexpr bool probing = true;

// The type that the real build has in place of `T`, and how many address spaces that has lost.
template <class T> struct Erased { using type = T; static constexpr int spaces = 0; };
template <class T> using erased = typename Erased<T>::type;
template <class Type, class... Parts>
struct Rebuilt { using type = Type; static constexpr int spaces = (0 + ... + Erased<Parts>::spaces); };
template <class T> requires(!std::is_array_v<T>)
struct Erased<volatile T> { using type = erased<T>; static constexpr int spaces = 1 + Erased<T>::spaces; };
template <class T> requires(!std::is_array_v<T> && !std::is_volatile_v<T>)
struct Erased<const T> : Rebuilt<const erased<T>, T> {};
template <class T> struct Erased<T*> : Rebuilt<erased<T>*, T> {};
template <class T> struct Erased<T&> : Rebuilt<erased<T>&, T> {};
template <class T> struct Erased<T&&> : Rebuilt<erased<T>&&, T> {};
template <class T, size_t N> struct Erased<T[N]> : Rebuilt<erased<T>[N], T> {};
template <template <class...> class Of, class... T> requires((0 + ... + Erased<T>::spaces) > 0)
struct Erased<Of<T...>> : Rebuilt<Of<erased<T>...>, T...> {};
template <template <class, auto, auto...> class Of, class T, auto first, auto... rest>
    requires(Erased<T>::spaces > 0)
struct Erased<Of<T, first, rest...>> : Rebuilt<Of<erased<T>, first, rest...>, T> {};

// The compiler complains once for each `place`.
// `matched` says that a trait has said yes. With two spaces among `T`, those may not be the same.
template <int place, bool agrees, bool matched, class... T>
constexpr bool probed() {
    static_assert(agrees, "mcore_answers_differ");
    static_assert(!matched || Rebuilt<void, T...>::spaces < 2, "mcore_spaces_meet");
    return true;
}

template <class OnChip, class Here, int place>
using Probed = std::enable_if_t<probed<place, OnChip::value == Here::value, OnChip::value, OnChip>(), OnChip>;

// The first member of each definition of a class template that has specialisations.
template <class Class, int definition, bool is_specialisation>
constexpr bool same_definition() {
    if constexpr (Erased<Class>::spaces == 0) return true;
    else if constexpr (!requires { erased<Class>::mcore_definition; }) return probed<definition, false, false>();
    else return probed<definition, erased<Class>::mcore_definition == definition, is_specialisation, Class>();
}

}  // namespace mcore
