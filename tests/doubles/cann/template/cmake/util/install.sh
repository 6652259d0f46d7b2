target=${1#--install-path=}
case "$DOUBLE_CANN_FAULT:$target" in
    no_install:*) echo "[WARNING] nothing was installed" ;;
    *:/*) cp -r packages/vendors "$target" ;;
    *:) echo "[ERROR] this would install for every user of the machine" ;;
    *) echo "[ERROR] use an absolute path for --install-path" ;;
esac
