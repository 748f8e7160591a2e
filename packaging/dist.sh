#!/bin/sh
# Builds an archive for each platform, a .deb for each Linux one, and SHA256SUMS.
# VERSION, PLATFORMS and OUT may be set. The .deb files need dpkg-deb.
set -eu
umask 022
cd "$(dirname "$0")/.."
version=${VERSION:-$(git describe --tags --match 'v[0-9]*' 2>/dev/null || echo "0.0.0+git$(git rev-parse --short HEAD)")}
version=${version#v}
out=${OUT:-dist}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$out"

deb() {
	root=$work/deb-$arch
	install -D "$folder/keelmq" "$root/usr/bin/keelmq"
	install -D -m 644 packaging/keelmq.service "$root/lib/systemd/system/keelmq.service"
	install -D -m 644 packaging/keelmq.default "$root/etc/default/keelmq"
	install -D -t "$root/DEBIAN" packaging/postinst packaging/prerm
	mkdir -p "$root/usr/share/doc"
	cp -R "$folder" "$root/usr/share/doc/keelmq"
	rm "$root/usr/share/doc/keelmq/keelmq"
	echo /etc/default/keelmq >"$root/DEBIAN/conffiles"
	cat >"$root/DEBIAN/control" <<-END
		Package: keelmq
		Version: $version
		Architecture: $arch
		Maintainer: The keelmq authors
		Section: net
		Priority: optional
		Depends: passwd
		Description: Replicated message broker for RocketMQ clients
	END
	dpkg-deb --root-owner-group -Zgzip --build "$root" "$out/keelmq_${version}_$arch.deb"
}

for platform in ${PLATFORMS:-linux/amd64 linux/arm64 darwin/amd64 darwin/arm64}; do
	os=${platform%/*} arch=${platform#*/}
	name=keelmq_${version}_${os}_$arch
	folder=$work/$name
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch "${GO:-go}" build -trimpath -ldflags "-s -w -X main.version=$version" -o "$folder/keelmq" ./cmd/keelmq
	cp -R docs packaging/alerts.yml "$folder"
	find . -maxdepth 1 \( -name README.md -o -name 'LICENSE*' \) -exec cp {} "$folder" \;
	tar -C "$work" -czf "$out/$name.tar.gz" "$name"
	if [ "$os" = linux ]; then deb; fi
done
cd "$out"
sha256sum "keelmq_${version}"_* | tee SHA256SUMS
