// A line ends with the name of the macro under which the chip's compiler answers its trait otherwise.
#include "kernel_operator.h"
using namespace AscendC;

template <class T> struct Wider { using type = T; };  // QUALIFIED
template <> struct Wider<half> { using type = float; };
template <class T> struct Unused { using type = T; };
template <> struct Unused<int> { using type = long; };
template <class T> constexpr bool is_small = false;
template <> constexpr bool is_small<half> = true;
template <class T> struct IsHalf : std::is_same<T, half> {};  // QUALIFIED

template <class T> int Spelt(T) { return std::is_same<T, __gm__ half>::value; }  // QUALIFIED
template <class T> int Deduced(T*) { return IsSameType<T, half>::value; }  // QUALIFIED
template <class T> int Listed(T*) { return SupportType<T, float, half>(); }  // QUALIFIED
template <class T> int Stripped(T*) { return std::is_same_v<std::decay_t<T>, half>; }  // QUALIFIED
template <class T> int Referred(const T&) { return std::is_integral_v<T>; }  // QUALIFIED
template <class T> int Variable(T*) { return is_small<T>; }  // QUALIFIED
template <class T> int Helper() { return std::is_same_v<T, int>; }  // QUALIFIED
template <class T> int Relayed(T&) { return Helper<T>(); }
template <class... T> int Packed(T*...) { return (std::is_same_v<T, half> + ...); }  // QUALIFIED
template <class T> struct View { View(T*) { int n = std::is_same_v<T, half>; } };  // QUALIFIED
template <class T> int Classes(T*) { return sizeof(typename Wider<T>::type) + IsHalf<T>::value; }
template <class T> int Where(T*) { return std::is_same_v<T, __gm__ half>; }  // TWO_SPACES

template <class T> int Element(__gm__ T*) { return std::is_same_v<T, half>; }
template <class T> int Other(T*) { return std::is_same_v<T, int> + sizeof(Unused<T>); }
template <class T> int Pointer(T) { return std::is_pointer_v<T>; }
template <class T> int Either(T*) { return std::is_same_v<T, half> || (std::is_same_v<T, __gm__ half>); }

__global__ __aicore__ void traits(volatile __gm__ half* x, __gm__ int* y) {
    GlobalTensor<half> tensor;
    tensor.SetGlobalBuffer((__gm__ half*)x);
    __gm__ half* in_gm = tensor.GetPhyAddr();
    Element(in_gm), Other(in_gm), Pointer(in_gm), Either(in_gm), Where(in_gm);
#ifdef QUALIFIED
    Spelt(half()), Deduced(tensor.GetPhyAddr()), Listed(in_gm), Stripped(in_gm), Referred(*y);
    Variable(in_gm), Classes(in_gm), Relayed(*y), Packed(in_gm), View{in_gm};
#else
    Where((__ubuf__ half*)0);
#endif
}
