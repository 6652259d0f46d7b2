set -e
grep -q "$(realpath "$ASCEND_HOME_PATH")" CMakePresets.json
package=build_out/package/packages/vendors/customize
mkdir -p $package/op_api/lib $package/op_impl
c++ -shared -fPIC op_host/*.cpp op_kernel/*.cpp -o $package/op_api/lib/libcust_opapi.so
if [ "$DOUBLE_CANN_FAULT" = no_binary ]; then
    echo "cp: cannot stat 'binary/ascend910b/*.json': No such file or directory"
else
    c++ -c op_kernel/*.cpp -o $package/op_impl/kernel.o
fi
cp cmake/util/install.sh build_out/package/
./cmake/util/pack.sh build_out/package build_out/custom_opp_linux_any.run
